"""What a kernel must not do in memory, and all that a sound one may."""

import ctypes
import math
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from opsweep import trial
from opsweep.backends import get_backend
from opsweep.errors import InputError
from opsweep.memory import guards
from opsweep.memory.poison import EMPTY, NAN, poisoned


def run(kernel, reference=torch.neg, backend="torch", parts=None, **params):
    module = SimpleNamespace(kernel=kernel, reference=lambda x: reference(x), **parts or {})
    return trial.run_trial({"shape": [5, 33], **params}, 0, get_backend(backend), None, module)


def fault(*args, **params):
    outcome = run(*args, **params)
    assert outcome.kind == "memory", outcome.message
    return outcome.failure.symptom, outcome.message


def scribble(tensor, start, count=1):
    ctypes.memset(tensor.data_ptr() + start * tensor.itemsize, 0x42, count * tensor.itemsize)
    return tensor


@pytest.fixture(params=["host", "device"])
def allocator(request, monkeypatch):
    """The allocator for devices works on the CPU too, where it can be tested."""
    if request.param == "device":
        monkeypatch.setattr(guards, "host_allocator", lambda: None)


MAKERS = {
    "empty": lambda x: torch.empty(x.shape, dtype=x.dtype),
    "empty_like": torch.empty_like,
    "new_empty": lambda x: x.new_empty(x.shape),
    "empty_strided": lambda x: torch.empty_strided(x.shape, x.stride(), dtype=x.dtype),
    "zeros": lambda x: torch.zeros(x.shape, dtype=x.dtype),
    "full": lambda x: torch.full(x.shape, 3, dtype=x.dtype),
    "clone": torch.clone,
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
def test_one_element_past_any_new_tensor(allocator, make, dtype):
    def kernel(x):
        return scribble(torch.neg(x, out=make(x)), x.numel())

    assert fault(kernel, dtype=dtype) == ("out_of_bounds", "wrote 1 element past its output")
    assert run(lambda x: torch.neg(x, out=make(x)), dtype=dtype).status == "PASS"


@pytest.mark.parametrize("backend", ["torch", "tensix"])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda x: scribble(-x, 165, 3), "wrote 3 elements past its output"),
        (lambda x: scribble(-x, -2, 2), "wrote 2 elements before its output"),
        (lambda x: scribble(-x, 165, 4096), "wrote at least 4,096 elements past its output"),
        (lambda x: -scribble(x, 165), "wrote 1 element past x"),
        (lambda x: -scribble(x.clone(), 165), "wrote 4 bytes past a buffer of 660 bytes that it allocated"),
    ],
)
def test_the_failure_says_where_it_wrote(backend, kernel, message):
    assert fault(kernel, backend=backend) == ("out_of_bounds", message)


def test_a_write_between_the_rows_of_an_input():
    outcome = run(lambda x: -scribble(x, 33, 2), layout="row_padded")
    assert (outcome.message, outcome.failure.wrong) == ("wrote 2 elements in the gaps of x", 2)


def test_poison_that_is_copied_from_one_band_to_another_shows(allocator):
    def unmasked_copy(x):
        source, out = x.clone(), torch.empty_like(x)
        ctypes.memmove(out.data_ptr(), source.data_ptr(), 256 * x.itemsize)
        return out

    assert fault(unmasked_copy, torch.clone) == ("out_of_bounds", "wrote 91 elements past its output")


def test_damage_from_a_kernel_that_raised_is_not_put_down_to_the_next():
    def kernel(x):
        scribble(-x, 165)
        raise ValueError

    with pytest.raises(ValueError):
        run(kernel)
    assert run(lambda x: -x).status == "PASS"


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16", "int64", "int8", "bool"])
def test_unwritten_elements_are_counted(allocator, dtype):
    def upper_only(x):
        out = torch.empty_like(x)
        out[:4] = x[:4]
        return out

    def into(x, out):
        out[:4] = x[:4]

    for kernel in (upper_only, into):
        found = fault(kernel, torch.clone, dtype=dtype)
        assert found == ("unwritten", "left 33 elements unwritten, of 165 in its output")


def test_unwritten_elements_show_where_poison_would_pass_for_the_answer():
    assert fault(lambda x: torch.empty_like(x), lambda x: x * math.nan)[0] == "unwritten"
    assert fault(lambda x: torch.empty_like(x, dtype=torch.bool), torch.isfinite)[0] == "unwritten"


def test_reading_what_holds_no_value(allocator):
    def one_too_far(x):
        values = (ctypes.c_float * (x.numel() + 1)).from_address(x.data_ptr())
        return torch.frombuffer(values, dtype=x.dtype)

    assert fault(lambda x: torch.empty_like(x).sub_(x))[0] == "stray_read"
    assert fault(lambda x: -x.as_strided(x.shape, x.stride(), 0), layout="offset")[0] == "stray_read"
    assert fault(lambda x: one_too_far(x).sum(), torch.sum)[0] == "stray_read"
    # This maximum drops a NaN.
    assert fault(lambda x: one_too_far(x).nan_to_num(-math.inf).max(), torch.max)[0] == "stray_read"


def test_a_result_is_a_view_only_where_the_references_is():
    assert fault(lambda x: x.contiguous(), torch.clone)[0] == "aliased_input"
    assert fault(lambda x: x.numpy()[1:], lambda x: x[1:] + 0)[0] == "aliased_input"
    for view in (lambda x: x.mT, lambda x: x.float(), lambda x: x.reshape(-1)[3:]):
        assert run(view, view).status == "PASS"
    assert run(lambda x: x.mT.clone(), lambda x: x.mT).status == "PASS"
    assert run(lambda x: x, torch.clone, shape=[0, 3]).status == "PASS"


def grown(x):
    out = torch.empty(3)
    return torch.neg(x, out=out.resize_(x.shape))


def grown_far(x):
    return torch.empty(3).resize_(10**5).zero_()[: x.numel()].view(x.shape).sub_(x)


def by_autograd(x):
    leaf = x.detach().requires_grad_()
    (leaf.square().sum() / -2).backward()
    return leaf.grad


def aligned(x):
    out = torch.empty_like(x)
    assert x.data_ptr() % 64 == out.data_ptr() % 64 == x.storage_offset() == out.storage_offset() == 0
    return torch.neg(x, out=out.as_strided(x.shape, x.stride(), 0))


def padded(x):
    room = torch.empty(8, 64)
    room[:5, :33] = -x
    return room[:5, :33]


def with_workspace(x, kept=[]):  # noqa: B006
    if not kept:
        kept.append(torch.empty(x.shape))
    return -kept[0].copy_(x)


def in_threads(x):
    with ThreadPoolExecutor(4) as pool:
        return torch.stack(list(pool.map(lambda row: torch.stack([-each for each in row]), x)))


def with_many_buffers(x):
    kept = [x.clone() for _ in range(9000)]
    return -kept[-1]


def through_onednn(x):
    return torch.conv2d(x.expand(16, 1, 5, 33), -torch.ones(1, 1, 1, 1))[0, 0].to_mkldnn().to_dense()


def out_of_memory_first(x):
    with pytest.raises(RuntimeError, match="allocate"):
        torch.empty(2**50)
    return -x


@pytest.mark.parametrize(
    "kernel",
    [
        *(grown, grown_far, by_autograd, aligned, padded, with_workspace, in_threads, with_many_buffers),
        *(through_onednn, out_of_memory_first, lambda x: -x.numpy(), lambda x: -x.to_sparse()),
    ],
)
def test_sound_kernels_pass(allocator, kernel):
    outcome = run(kernel)
    assert (outcome.status, outcome.message) == ("PASS", "")


def test_torchs_own_refusal_to_allocate_reaches_the_kernel():
    with guards.Guards(NAN).up(), pytest.raises(RuntimeError, match="allocate"):
        torch.empty(2**60, dtype=torch.uint8)


def test_a_result_may_equal_the_poison():
    for dtype in (torch.int8, torch.int32, torch.float32):
        same = poisoned([5, 33], dtype, NAN + EMPTY)
        assert run(lambda x, same=same: same.clone(), lambda x, same=same: same + 0).status == "PASS"
    assert run(torch.log, torch.log).status == "PASS"
    assert run(torch.log, lambda x: x.abs().log()).kind == "mismatch"


def test_a_module_can_skip_the_checks():
    assert run(lambda x: x, torch.clone, parts={"SKIP_CHECKS": ["memory"]}).status == "PASS"
    with pytest.raises(InputError, match="did you mean 'memory'"):
        run(torch.neg, parts={"SKIP_CHECKS": ["memroy"]})
    with pytest.raises(InputError, match="must be a list"):
        run(torch.neg, parts={"SKIP_CHECKS": "state"})
