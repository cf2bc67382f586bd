import pytest

from opsweep.errors import InputError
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


def test_each_form_runs_as_written_and_a_bug_in_the_kernel_shows(project):
    project.write("gelu.py", LIBRARY)
    made = project("new", "eltwise.neg")
    assert made.stdout == "sweeps/eltwise/neg.py\n"
    assert made.stderr == "next: opsweep run --module-name eltwise.neg\n"
    project("new", "tiled", "--op", "neg", "--backend", "tensix")
    project("new", "example", "--kernel")
    project("new", "inline", "--op", "softmax_bw", "--kernel")
    project("new", "gelu", "--kernel", "gelu.py:fast_gelu")
    project("new", "pair", "--kernel", "gelu:double", "--reference", "gelu:twice")
    project("run", "--sample", "20", status=1)
    results = project.json("query", "detail")
    assert {each["module"] for each in results if each["status"].startswith("FAIL")} == {"gelu"}
    passed = {(each["module"], each["backend"]) for each in results if each["status"] == "PASS"}
    assert len(passed) == 6 and ("tiled", "tensix") in passed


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
        ("deep.exp", {"kernel": "math:no_such"}, "can't import no_such from math"),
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
