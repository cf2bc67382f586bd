"""What counts as the outputs of a reference and of a kernel. Repros carry these functions as text."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from opsweep.errors import InputError
from opsweep.formats.tensors import as_tensor, bits, is_array
from opsweep.ops.call import as_outputs


def given_tensors(given: Mapping[str, Any]) -> dict[str, Tensor]:
    """The tensors among what a module's `inputs` returned."""
    tensors = {name: as_tensor(each) for name, each in given.items() if is_array(each)}
    return {
        name: each.requires_grad_() if getattr(given[name], "requires_grad", False) else each
        for name, each in tensors.items()
    }


def as_real(value: Any) -> Tensor:
    tensor = as_tensor(value)
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def same_bits(left: Tensor, right: Tensor) -> bool:
    return left.dtype == right.dtype and torch.equal(bits(left), bits(right))


def reference_outputs(reference: Callable[..., Any], mutated: Sequence[int], *inputs: Tensor) -> list[Tensor]:
    """What a module's reference returns, and then the `mutated` inputs that it writes and doesn't return."""
    given = [each.detach().clone().requires_grad_(each.requires_grad) for each in inputs]
    returned = as_outputs(reference(*given))
    # Not every write counts as a new version: batch_norm's to its statistics doesn't, nor one through NumPy.
    written = [given[at] for at in mutated if given[at]._version or not same_bits(given[at], inputs[at])]
    if 0 < len(written) < len(mutated) or (mutated and not written and not returned):
        raise InputError(
            "`reference` must write all the tensors that `mutates` names, or return all their new values"
        )
    outputs = [*returned, *(each for each in written if not any(each is other for other in returned))]
    for each in outputs or [None]:
        if not is_array(each) and not isinstance(each, float | int):
            raise InputError(f"`reference` must return a tensor or several, not {each!r:.60}")
    return list(map(as_real, outputs))


def kernel_outputs(returned: Sequence[Tensor], written: Sequence[Tensor], count: int) -> list[Tensor]:
    """What a kernel returns, and then the `written` inputs that it doesn't return: `count` in all."""
    others = [each for each in written if not any(same_bits(each, output) for output in returned)]
    return [*returned, *(others if len(returned) + len(others) >= count else written)]


def canonical_outputs(
    canonical: Callable[..., Any], outputs: Sequence[Tensor], *inputs: Tensor
) -> list[Tensor]:
    wide = tuple(each.double() if each.is_floating_point() else each for each in outputs)
    wide = tuple(
        each if each.is_floating_point() or each.dtype is torch.bool else each.long() for each in wide
    )
    return [as_real(each) for each in as_outputs(canonical(wide if len(wide) > 1 else wide[0], *inputs))]


def as_integers(expected: Tensor, actual: Tensor, wraps: bool) -> Tensor:
    """The reference for an integer result. Where it `wraps`, a float that doesn't fit may give anything."""
    if actual.dtype is torch.bool or not expected.is_floating_point():
        return expected.to(actual.dtype) if wraps else expected
    if not wraps:
        return expected.trunc()
    fits = (expected > torch.iinfo(actual.dtype).min - 1.0) & (expected < torch.iinfo(actual.dtype).max + 1.0)
    return torch.where(fits, expected.trunc(), actual.double())
