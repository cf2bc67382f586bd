"""What tt-metal's scripts have gained since September 2025."""

import pytest
from click.testing import CliRunner

from opsweep.cli import main

SWEEPS = "tt-metal/tests/sweep_framework/sweeps"
TRACED = """
backend = "torch"
parameters = {
    "model_traced": {"dim,bias": [("__ABSENT__", None), (1, "__ABSENT__")]},
    "untraced": {"dim": [1], "bias": []},
}

def run(dim, bias, *, device%s):
    return False, f"{dim} {bias} {%s}"
"""


def test_absent_arguments_and_empty_axes(project):
    project.env["OPSWEEP_SWEEPS"] = "tt-metal"
    project.write(f"{SWEEPS}/model_traced/any.py", TRACED % (", **kwargs", "kwargs['__absent_keys__']"))
    project.write(f"{SWEEPS}/model_traced/plain.py", TRACED % ("", "'-'"))
    project.write(f"{SWEEPS}/model_traced/none.py", "parameters = {}\nrun = print")
    project.write(f"{SWEEPS}/other.py", "raise OSError")
    generated = project("generate", "--model-traced", "--dump-file").stderr
    assert "suite 'untraced': no vectors, as axis 'bias' is empty" in generated

    flags = ["--keep-invalid", "--fail-on-test-failure", "--main-proc-verbose"]
    project("run", "--vector-source", "vectors_export", *flags, status=1)
    messages = {each["message"] for each in project.json("query", "detail")}
    assert messages == {"None None {'dim'}", "1 None {'bias'}", "None None -", "1 None -"}
    assert "'bias' is empty" in project.error("run", "--module-name=model_traced", "--suite-name=untraced")


def test_a_modules_parts_import_as_one_suite_beside_their_manifest(project, exported, write_json):
    for part, shape in [("", "[1]"), (".mesh_2x4", "[2]"), (".hw_wormhole_n300_1c", "[3]")]:
        vector = exported(shape=shape) | {"traced_source": []}
        write_json(f"export/eltwise.elu{part}.json", {"nightly": {vector["input_hash"]: vector}})
    for name in ("export", "generation"):
        write_json(f"export/{name}_manifest.json", {"generation": {}, "file_count": 3, "files": []})
    project("import", "export")
    vectors = project.json("query", "vector")
    assert sorted(each["params"]["shape"] for each in vectors) == [[1], [2], [3]]
    assert "traced_source" not in vectors[0]["params"]
    assert "import the folder" in project.error("import", "export/export_manifest.json")

    project.sweep("eltwise.elu", 'parameters = {"nightly": {"shape": [0]}}\nrun = print')
    (project.root / "vectors").mkdir()
    (project.root / "export").rename(project.root / "vectors/vectors_export")
    assert [
        each["vectors"] for each in project.json("run", "--vector-source=vectors_export", "--dry-run")
    ] == [3]


@pytest.mark.parametrize(
    ("words", "instead"),
    [
        ("generate --model-traced lead", "TTNN_LEAD_MODELS_ONLY"),
        ("generate --randomize 3", "--sample"),
        ("generate --master-trace master.json", "TTNN_MASTER_JSON_PATH"),
        ("generate --use-db --tag x", "TTNN_MASTER_JSON_PATH"),
        ("generate --mesh-shape 2x4", "--read-file"),
        ("generate --group-by hw", "--read-file"),
        ("run --mesh-dims 1d", "--read-file"),
        ("run --perf-with-cache", "--perf "),
        ("run --measure-memory", "tt-metal's runner"),
        ("run --trace-params", "tt-metal's runner"),
    ],
)
def test_a_flag_that_does_not_work_is_refused_by_name(words, instead):
    refusal = CliRunner().invoke(main, words.split())
    assert refusal.exit_code == 2
    assert f"opsweep has no {words.split()[1]}" in refusal.output and instead in refusal.output
