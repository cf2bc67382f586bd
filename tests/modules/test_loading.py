import pytest

from opsweep.errors import InputError
from opsweep.generation.expansion import expand_module
from opsweep.isolation import Template, call
from opsweep.modules import find_folder

AXES = 'parameters = {"s": {"op": ["exp"], "shape": [[4]]}}\n'


@pytest.fixture(scope="module")
def template():
    with Template() as started:
        yield started


def describe(project, template, text):
    project.sweep("mine", AXES + text)
    folder = find_folder(project.root / "sweeps")
    return call(template, expand_module, folder, "mine", None, {}, "", timeout=120)[0]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("def kernal(a): return a", "kernel"),
        ("from math import exp as Kernel", "kernel"),
        ("referance = lambda a: a", "reference"),
        ("def invalidate_vectors(vector): return False, None", "invalidate_vector"),
    ],
)
def test_a_misspelt_function_is_refused(project, template, text, meant):
    with pytest.raises(InputError, match=f"is it meant to be `{meant}`"):
        describe(project, template, text)


@pytest.mark.parametrize(
    "text",
    ["def kernels(): return [1]\nSIZES = kernels()", "def kernel2(a): return a\ndef kernel(a): return a"],
)
def test_a_helper_with_a_similar_name_is_left_alone(project, template, text):
    assert describe(project, template, text).declarative


def test_a_sweep_can_import_the_kernel_file_that_it_is_named_after(project, template):
    project.write("mine.py", "def fast(a): return a")
    assert describe(project, template, "from mine import fast as kernel").declarative
