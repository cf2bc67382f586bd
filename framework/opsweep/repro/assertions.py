"""The verdict as assertions. Repros carry these functions as text, with the specification that they call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsweep.comparison.criteria import Criteria, failed_checks, recorded_pcc
from opsweep.comparison.specification import measure_plainly
from opsweep.noise.allowance import Allowance, allowances
from opsweep.trial.outputs import as_integers, as_real, kernel_outputs, same_bits


class Rule(NamedTuple):
    """How an output is judged if it has one of these dtypes."""

    dtypes: list[torch.dtype]
    rounding: Callable
    criteria: Criteria
    wraps: bool = False
    precision: Any = None


def rules_for(
    actual: Sequence[Tensor], expected: Sequence[Tensor], rules: Sequence[list[Rule]]
) -> list[Rule]:
    assert len(actual) == len(rules), f"the number of outputs is {len(actual)}, expected {len(rules)}"
    chosen = []
    for got, want, each in zip(actual, expected, rules, strict=False):
        assert got.shape == want.shape, f"shape is {list(got.shape)}, expected {list(want.shape)}"
        fitting = [rule for rule in each if got.dtype in rule.dtypes]
        assert fitting, f"dtype is {got.dtype}, expected {each[0].dtypes[0]}"
        chosen.append(fitting[0])
    return chosen


def fault_in(actual: Tensor, expected: Tensor, rule: Rule, noise: Any = None, more: float = 0.0) -> str:
    """What is wrong with an output; empty if nothing is."""
    actual, expected = actual.detach(), expected.detach()
    expected = expected if actual.is_floating_point() else as_integers(expected, actual, rule.wraps)
    criteria = rule.criteria._replace(overall=rule.criteria.overall + more)
    found = measure_plainly(actual, expected, rule.rounding, criteria, 0 if noise is None else noise)
    failed = failed_checks(found, criteria, actual.is_floating_point())
    pcc = recorded_pcc(found.pcc, found.misplaced)
    text = f"{' and '.join(failed)} check failed (PCC {pcc})" if failed else ""
    if found.misplaced:
        text += f": wrong NaN or infinity in {found.misplaced:,} of {actual.numel():,} elements"
    for at in map(tuple, found.wrong.nonzero()[:1].tolist() if failed else ()):
        count = f"{int(found.wrong.sum()):,} of {actual.numel():,} elements are wrong"
        if int(found.wrong.sum()) > found.misplaced:
            text += f": {count}"
        text += f", the first at {list(at)}: got {actual[at]}, expected {expected[at]}"
    return text


def fail_on(faults: Sequence[str]) -> None:
    __tracebackhide__ = True
    if any(faults):
        raise AssertionError("; ".join(f"output {at}: {each}" for at, each in enumerate(faults) if each))


def assert_close(actual: Sequence[Tensor], expected: Sequence[Tensor], rules: Sequence[list[Rule]]) -> None:
    __tracebackhide__ = True
    fail_on(list(map(fault_in, actual, expected, rules_for(actual, expected, rules))))


def assert_sound(
    actual: Sequence[Tensor],
    reference: Callable[..., list[Tensor]],
    inputs: Sequence[Tensor],
    rules: Sequence[list[Rule]],
    precisions: Any,
    canonical: Callable[..., list[Tensor]] = lambda outputs, *_inputs: outputs,
    hardware: Callable[..., Any] | None = None,
) -> None:
    """As `assert_close`, allowing for the noise of a sound kernel, which is derived from the reference."""
    __tracebackhide__ = True
    expected = reference(*inputs)[: len(rules)]
    chosen = rules_for(actual, expected, rules)
    actual, expected = canonical(actual, *inputs), canonical(expected, *inputs)

    def fault(at: int, allowed: Allowance) -> str:
        return fault_in(actual[at], allowed.expected, chosen[at], allowed.noise, allowed.overall)

    allowed = allowances(
        lambda *tensors: canonical(reference(*tensors), *tensors),
        inputs,
        expected,
        actual,
        (precisions[0], [rule.precision for rule in chosen], precisions[1]),
        lambda at, each: not fault(at, each),
        hardware,
    )
    fail_on([fault(at, each) for at, each in enumerate(allowed)])


def checked_outputs(
    returned: Sequence[Any],
    before: Sequence[Tensor],
    after: Mapping[int, Tensor],
    mutated: Sequence[int],
    count: int,
) -> list[Tensor]:
    """A kernel's outputs. The inputs that aren't among them must be as they were."""
    for at, each in after.items():
        assert at in mutated or same_bits(each, before[at]), f"the kernel overwrote its input {at}"
    return kernel_outputs(list(map(as_real, returned)), [after[at] for at in mutated], count)


def assert_any(verify: Callable, *readings: dict[str, Any]) -> None:
    """A kernel may round a number such as 0.1 to float32 or to its dtype. One reading must pass."""
    for keywords in readings[1:]:
        try:
            return verify(**keywords)
        except AssertionError:
            pass
    return verify(**readings[0])
