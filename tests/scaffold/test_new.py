from collections import defaultdict

import pytest

from opsweep.errors import InputError
from opsweep.ops import CATALOG
from opsweep.scaffold import INLINE, new_sweep

LIBRARY = """
    import torch

    def fast_gelu(x):
        out = torch.nn.functional.gelu(x.double()).to(x.dtype)
        out[..., x.shape[-1] // 32 * 32 :] = 0
        return out

    def double(x):
        return x + x

    def twice(x):
        return 2 * x
"""


def test_the_module_for_each_kind_of_op_passes_as_written(project):
    kinds = {(op.family, op.takes, op.prefixes, bool(op.keywords)): name for name, op in CATALOG.items()}
    for op in kinds.values():
        new_sweep(op, str(project.root / "sweeps"))
        new_sweep(f"mine.{op}", str(project.root / "sweeps"), kernel=INLINE)
    counted = project.pytest("--opsweep", "--opsweep-sample=2").stdout
    assert f"{4 * len(kinds)} passed in" in counted


def test_each_form_runs_as_written_and_a_bug_in_the_kernel_shows(project):
    project.write("gelu.py", LIBRARY)
    made = project("new", "eltwise.exp")
    assert made.stdout == "sweeps/eltwise/exp.py\n"
    assert made.stderr == "next: opsweep run --module-name eltwise.exp\n"
    project("new", "tiled", "--op", "neg", "--backend", "tensix")
    project("new", "example", "--kernel")
    project("new", "gelu", "--kernel", "gelu.py:fast_gelu")
    project("new", "pair", "--kernel", "gelu:double", "--reference", "gelu:twice")
    project("run", status=1)
    statuses = defaultdict(set)
    for each in project.json("query", "detail"):
        statuses[each["module"], each["backend"], each["params"]["shape"][-1] % 32 == 0].add(each["status"])
    assert statuses.pop(("gelu", "torch", False)) == {"FAIL_ASSERT_EXCEPTION"}
    assert len(statuses) == 9 and all(found == {"PASS"} for found in statuses.values())
    assert ("tiled", "tensix", True) in statuses


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gleu", {}, "did you mean 'ge?lu'"),
        ("mine", {"op": "sofmax"}, "did you mean 'softmax'"),
        ("exp", {"backend": "tensics"}, "did you mean 'tensix'"),
        ("../exp", {}, "can't name a module"),
        ("_exp", {}, "can't name a module"),
        ("mine", {"kernel": "lib:f"}, "add --op NAME or --reference"),
        ("mine", {"kernel": INLINE, "reference": "lib:f"}, "name the kernel too"),
        ("exp", {"kernel": "lib"}, "takes MODULE:FUNCTION"),
        ("exp", {"kernel": "os; print(1):f"}, "takes MODULE:FUNCTION"),
        ("exp", {"kernel": "lost.py:f"}, "there is no file lost.py"),
        ("deep.exp", {"kernel": "math:no_such"}, "cannot import name 'no_such'"),
        ("exp", {"kernel": "operator:add"}, "`kernel` needs 'b'"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(tmp_path, monkeypatch, name, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        new_sweep(name, **options)
    assert not list(tmp_path.iterdir())


def test_an_existing_module_is_kept(project):
    file = project.sweep("exp", "# mine")
    assert "exists already" in project.error("new", "exp")
    assert file.read_text() == "# mine"


def test_it_writes_to_the_configured_folder_for_the_configured_backend(project):
    project.write("pyproject.toml", "[tool.opsweep]\nsweeps = 'checks'\nbackend = 'tensix'")
    project("new", "exp")
    assert '"bfloat8_b"' in (project.root / "checks/exp.py").read_text()
