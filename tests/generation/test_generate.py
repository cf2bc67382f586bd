import sqlite3
from contextlib import closing

from opsweep.generation import describe_modules
from opsweep.isolation import Template
from opsweep.modules import find_folder
from opsweep.values import dumps, vector_id

RUN = "\ndef run(device, **values): return True, ''\n"
SUITE = """
parameters = {"nightly": {"size": %s, "kind,bits": [("int", 8), ("float", 16)]}}
def invalidate_vector(vector):
    return vector["size"] == 2 and vector["kind"] == "int", f"no {vector['kind']} in {vector['suite_name']}"
"""


def contents(project):
    with closing(sqlite3.connect(project.root / "results/opsweep.db")) as database:
        return list(database.iterdump())


def test_generating_again_changes_nothing_and_a_change_keeps_the_history(project):
    project.sweep("a.b", SUITE % [1, 2, 2] + RUN)
    (first,) = project.json("generate")
    assert (first["module"], first["vectors"], first["invalid"], first["change"]) == ("a.b", 4, 1, "new")
    before = contents(project)
    assert project.json("generate")[0]["change"] == "unchanged" and contents(project) == before

    old = project.json("query", "vector")
    assert [each["invalid_reason"] for each in old] == [None, None, "no int in nightly", None]
    assert [each["vector_id"] for each in old] == [
        vector_id("a.b", "nightly", dumps(each["params"])) for each in old
    ]

    project("run")
    project.sweep("a.b", SUITE % [2, 3] + RUN)
    assert project.json("generate")[0]["change"] == "changed"
    everything = project.json("query", "vector", "--all")
    assert {(each["params"]["size"], each["archived"]) for each in everything} == {
        (1, True),
        (2, False),
        (3, False),
    }
    assert len(everything) == 6 and len(project.json("query", "vector")) == 4
    assert len(project.json("query", "history", "--vector-id", old[0]["vector_id"][:8])) == 1

    project.sweep("a.b", (SUITE % [1]).replace("nightly", "weekly") + RUN)
    project("generate")
    assert {each["suite"] for each in project.json("query", "vector")} == {"weekly"}


def test_ids_are_the_same_in_any_process_whatever_the_module_draws(project):
    source = """
        import enum, random
        import numpy as np
        class Mode(enum.Enum):
            A = 1
        shared = (random.random() for _ in range(3))
        parameters = {
            "one": {"x": shared, "y": {"p", "q"}, "z": [float(np.random.rand()), Mode.A, object(), lambda:0]},
            "two": {"x": shared},
        }
        def run(x, device, y="", z=Mode.A): return not isinstance(z, str | dict | list), ""
    """
    project.sweep("drawn", source)
    project.sweep("before", "import random; random.random(); parameters = {'s': {'x': [1]}}" + RUN)
    project("generate", "--store", "a.db")
    project.env["PYTHONHASHSEED"] = "123"
    project("run", "--store", "b.db", "--module-name", "drawn")
    ids = [
        [
            each["vector_id"]
            for each in project.json("query", "vector", "--module-name", "drawn", "--store", store)
        ]
        for store in ("a.db", "b.db")
    ]
    assert ids[0] == ids[1] and len(set(ids[0])) == 27


def test_tags_keep_suites_apart_and_a_dry_run_stores_nothing(project):
    project.sweep("m", SUITE % list(range(6000)) + RUN)
    assert project.json("generate", "--dry-run")[0]["vectors"] == 12_000
    assert project.json("run", "--dry-run", "--where", "kind=int")[0]["vectors"] == 6000
    assert not (project.root / "results").exists()
    project("generate", "--tag", "whole")
    project("generate", "--tag", "thin", "--sample", "5")
    assert len(project.json("query", "vector", "--tag", "whole")) == 12_000
    assert project.json("run", "--tag", "thin")[0]["total"] == 5
    assert project.json("run", "--tag", "whole", "--sample", "7")[0]["total"] == 7
    assert project.json("run", "--tag", "whole", "--dry-run")[0]["vectors"] == 12_000


def test_a_suite_too_big_to_be_meant_is_refused_but_can_be_thinned(project):
    project.sweep("wide", "parameters = {'s': {name: list(range(10)) for name in 'abcdefghijkl'}}" + RUN)
    project.sweep("long", "parameters = {'s': {'a': range(10**12)}}" + RUN)
    assert project.error("generate").count("1,000,000,000,000 vectors") == 2
    assert [each["vectors"] for each in project.json("generate", "--sample", "50")] == [50, 50]
    assert 100 <= project.json("generate", "--pairwise", "--module-name", "wide")[0]["vectors"] <= 200


BROKEN = {
    "syntax": ("def (", "SyntaxError"),
    "missing": ("\nimport no_such_library", "No module named 'no_such_library' (missing.py, line 2)"),
    "exits": ("raise SystemExit(0)", "SystemExit"),
    "crashes": ("import os; os.abort()", "SIGABRT"),
    "typo": ("paramters = {}", "is `paramters` meant"),
    "flat": ("parameters = {'shape': [1]}" + RUN, "must map axis names to lists"),
    "empty": ("parameters = {'s': {'shape': []}}" + RUN, "axis 'shape' is empty"),
    "text": ("parameters = {'s': {'dtype': 'float32'}}" + RUN, "write ['float32']"),
    "uneven": ("parameters = {'s': {'a,b': [(1, 2), (3,)]}}" + RUN, "needs 2 values"),
    "twice": ("parameters = {'s': {'a,b': [(1, 2)], 'a': [1]}}" + RUN, "'a' is on two axes"),
    "endless": (
        "import itertools; parameters = {'s': {'a': itertools.repeat(1)}}" + RUN,
        "more than 10,000,000",
    ),
    "judge": (
        "parameters = {'s': {'a': [1]}}\ndef invalidate_vector(v): v['b']" + RUN,
        "raised KeyError: 'b'",
    ),
    "verdict": ("parameters = {'s': {'a': [1]}}\ndef invalidate_vector(v): pass" + RUN, "(bool, reason)"),
    "slow": ("TIMEOUT = '5'\nparameters = {'s': {'a': [1]}}" + RUN, "TIMEOUT must be"),
    "op": ("parameters = {'s': {'op': ['expp'], 'shape': [[2]]}}", "did you mean 'exp'"),
    "dtype": ("parameters = {'s': {'op': ['exp'], 'shape': [[2]], 'dtype': ['bflaot16']}}", "'bfloat16'"),
    "backend": ("backend = 'tensx'\nparameters = {'s': {'a': [1]}}" + RUN, "did you mean 'tensix'"),
}


def test_each_broken_module_gets_a_line_and_the_others_run(project):
    for name, (source, _) in BROKEN.items():
        project.sweep(name, source)
    project.sweep("helper", "SIZES = [1, 2]")
    project.sweep("sound", "from sweeps.helper import SIZES\nparameters = {'s': {'a': SIZES}}" + RUN)
    lines = project.error("run").splitlines()
    for name, (_, cause) in BROKEN.items():
        (line,) = [
            line for line in lines if line.startswith((f"error: module {name}:", f"error: module {name},"))
        ]
        assert cause in line
    assert not any("helper" in line for line in lines)
    assert [(each["module"], each["passed"]) for each in project.json("query", "summary")] == [("sound", 2)]


def test_a_file_as_windows_saves_it_gives_the_same_vectors(project):
    file = project.sweep("m", SUITE % [1] + RUN)
    project("generate")
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert project.json("generate")[0]["change"] == "unchanged"


def test_workers_start_with_a_backends_library_that_their_module_imports(project):
    source = """
        parameters = {"s": {"n": [1]}}
        def run(n):
            from ttnn import exp
            import a_library_of_no_backend
    """
    project.sweep("m", source)
    with Template() as template:
        found = describe_modules(find_folder(project.root / "sweeps"), ["m"], template)
    assert {"ttnn", "a_library_of_no_backend"} & set(found.modules["m"].preload) == {"ttnn"}


def test_a_module_sees_only_the_chosen_devices_as_it_is_imported(project):
    axis = 'import os\nparameters = {"s": {"card": os.environ["TT_VISIBLE_DEVICES"].split(",")}}\nrun = print'
    for stated, asked in [("", ["--backend", "ttnn"]), ('backend = "ttnn"', [])]:
        project.sweep("m", f"{stated}\n{axis}")
        assert project.json("run", "--dry-run", "--device", "0,2+3", *asked)[0]["vectors"] == 3
