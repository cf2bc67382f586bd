from opsweep.ops import CATALOG


def test_ops_by_family_name_or_glob(project):
    assert [each["op"] for each in project.json("list", "ops")] == list(CATALOG)
    assert {each["family"] for each in project.json("list", "ops", "*_bw")} == {"backward"}
    assert "grad input_a input_b  round_mode=None" in project("list", "ops", "div_bw").stdout
    assert "did you mean 'reduction'" in project.error("list", "ops", "reductions")


def test_everything_at_once_and_a_broken_module_hides_no_other(project):
    project.sweep("good", 'backend = "tensix"\nparameters = {"nightly": {"op": ["exp"], "shape": [[2]]}}')
    project.sweep("shared", "WIDTH = 32")
    listed = project.json("list")
    assert listed["suites"] == [
        {"module": "good", "suite": "nightly", "backend": "tensix", "style": "declarative"}
    ]
    assert {"torch", "torch-compile", "tensix"} <= {each["backend"] for each in listed["backends"]}

    project.sweep("broken", "import nowhere")
    done = project("list", "suites", status=2)
    assert "nightly" in done.stdout
    assert "No module named 'nowhere'" in done.stderr


def test_suites_have_the_backend_that_a_run_would_use(project):
    source = "parameters = {'s': {'n': [1]}}\ndef run(n): return True, ''\n"
    project.sweep("free", source)
    project.sweep("tied", source + "backend = 'torch'")
    project.env["OPSWEEP_BACKEND"] = "tensix"
    assert [each["backend"] for each in project.json("list", "suites")] == ["tensix", "torch"]
