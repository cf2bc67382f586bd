"""The body of a test that draws a vector's tensors, runs its op and judges it, without opsweep."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any

import torch

from opsweep import trial
from opsweep.backends import Backend
from opsweep.backends.base import Script
from opsweep.comparison import compare
from opsweep.formats import FORMATS, Format
from opsweep.inputs import draw
from opsweep.ops.call import Call, Slot, call_arguments, call_source
from opsweep.repro import verdict
from opsweep.repro.document import Case, statement
from opsweep.trial import judging, referencing
from opsweep.values.source import literal


def write_inputs(case: Case, call: Call, backend: Backend) -> None:
    case.imports |= {"import torch"}
    case.body.append(f"torch.manual_seed({call.data_seed})")
    for slot in call.operands:
        drawn = _drawn(case, slot, backend, call.drawn_coarsely(slot))
        if call.from_source:
            case.body.append(f"{slot.variable}_drawn = {drawn}")
            drawn = f"{slot.variable}_drawn"
        case.body.append(f"{slot.variable} = {backend.store_source(drawn, slot)}")


def _drawn(case: Case, slot: Slot, backend: Backend, coarse: bool) -> str:
    inputs, form, shape = slot.range, FORMATS[slot.dtype], literal(list(slot.shape))
    function, args = draw.sampler(inputs, form)

    def sample(size: str) -> str:
        return ordinary(size) + ".bfloat16().float()" * coarse

    def ordinary(size: str) -> str:
        if function is draw.uniform:
            return f"torch.empty({size}).uniform_({args[0]!r}, {args[1]!r})"
        if function is draw.integers:
            return f"torch.randint({args[0]}, {args[1]}, {size})"
        text = call_source(case.uses(function), [size, *map(literal, args)], {})
        return (
            text
            if form.is_float
            else call_source(case.uses(draw.whole), [text, *map(str, draw.limits(form))], {})
        )

    text = sample(shape)
    if inputs.nonzero:
        steps = f"lambda shape: {sample('shape')}, lambda x: {backend.store_source('x', slot)}"
        text = f"{case.uses(draw.nonzero)}({shape}, {steps})"
    if inputs.share and (chosen := draw.specials(inputs, form)):
        case.body.append(
            statement(
                f"{slot.variable} = {case.uses(draw.special)}", [text, literal(chosen), repr(inputs.share)]
            )
        )
        return slot.variable
    return text


def write_op(case: Case, call: Call, script: Script) -> None:
    """What runs the op. It leaves `actual`."""
    if not (call.kernel and call.reference) and call.op.family != "custom":
        case.definitions.append(call.op.definition(prefix=call.op.prefix))
    if "F." in f"{call.op.source} {call.op.noise}":
        case.imports.add("import torch.nn.functional as F")
    case.uses(verdict.outputs)
    case.body += [
        f"monkeypatch.setenv({name!r}, {value!r})"
        if value
        else f"monkeypatch.delenv({name!r}, raising=False)"
        for name, value in call.env.items()
    ]
    case.fixtures += ["monkeypatch"] * bool(call.env)
    case.body.append(script.body)


def write_verdict(case: Case, call: Call, backend: Backend) -> None:
    expected = trial.reference(call)
    names = [slot.variable + "_drawn" * call.from_source for slot in call.operands]
    casts = ["double" if each.is_floating_point() else "long" for each in call.exact_inputs()]
    case.body.append(
        f"exact = [{', '.join(f'{name}.{cast}()' for name, cast in zip(names, casts, strict=True))}]"
    )

    readings = referencing.readings(call)
    varied = readings[0].keys() if readings else ()

    def passing(keywords: Mapping[str, Any]) -> list[str]:
        return [
            *call_arguments([], {k: v for k, v in keywords.items() if k not in varied}),
            *(f"{k}={k}" for k in varied),
        ]

    function, inputs = (
        ("sweep.reference", "*[x.clone() for x in exact]")
        if call.reference
        else (f"{call.op.prefix}op", "*exact")
    )
    arguments = [inputs, *passing(referencing.reference_keywords(call))]
    lines = [
        f"expected = outputs({function}({', '.join(arguments)}))",
        "assert len(actual) == len(expected)",
    ]
    for index, each in enumerate(expected):
        lines += _assertion(case, call, backend, index, each, passing(call.op_kwargs))
    if not readings:
        case.body += lines
        return
    stated = {name: call.arguments[name] for name in varied}
    case.body += [
        f"\ndef verify({', '.join(varied)}):\n" + textwrap.indent("\n".join(lines), "    ") + "\n",
        statement(case.uses(verdict.assert_any), ["verify", *map(literal, [stated, *readings])]),
    ]


def _assertion(
    case: Case, call: Call, backend: Backend, index: int, expected: torch.Tensor, keywords: list[str]
) -> list[str]:
    form = judging.output_format(call, backend, index, expected)
    got, want, dtype = f"actual[{index}]", f"expected[{index}]", f"torch.{form.holder}"
    if call.reference:
        want = f"torch.as_tensor({want}, dtype={expected.dtype})"
    if not form.is_float and (expected.is_floating_point() or call.thresholds):
        want = f"{case.uses(judging.as_integers)}({want}, {got}, {dtype})"

    limits = dict(call.thresholds)
    # No result correlates with a constant reference, so there the budget stands in for a stated PCC.
    if "pcc" in limits and compare(expected.double(), expected.double(), "float64").pcc is None:
        del limits["pcc"]
    if not (limits or form.is_float):
        return [f"torch.testing.assert_close({got}, {want}.to({dtype}))"]
    arguments = [got, want, dtype, *_rounding(case, form, backend.rounding(call))]
    if limits:
        return [statement(case.uses(verdict.assert_within), arguments, limits)]

    allowed, lines = judging.allowance(call, backend, form), []
    arguments += [f"worst={allowed.budget.worst!r}", f"overall={allowed.budget.overall!r}"]
    if allowed.budget.inner:
        arguments.append(f"relative={allowed.budget.inner!r} * {_power(allowed.unit)}")
    if call.op.noise or call.sums_gradients:
        prefix = call.op.prefix
        case.helpers.append(call.op.noise_definition(prefix))
        summed = [f"{prefix}op", f"{prefix}noise"] * call.sums_gradients
        function = case.uses(judging.summed_noise) if summed else f"{prefix}noise"
        if summed and call.kernel and call.reference:
            case.definitions.append(call.op.definition(prefix=prefix))
        precision = map(_power, allowed.precision)
        lines.append(
            statement(
                f"noise = {function}",
                [
                    *summed,
                    str(index),
                    f"{want}.double()" if call.reference else want,
                    *precision,
                    "*exact",
                    *keywords,
                ],
            )
        )
        arguments.append("noise=noise")
    return [*lines, statement(case.uses(verdict.assert_close), arguments)]


def _power(of_two: float) -> str:
    return f"2**{math.frexp(of_two)[1] - 1}"


def _rounding(case: Case, form: Format, rounding: str) -> list[str]:
    if not form.is_float:
        return [f"rounding={case.uses(verdict.exactly)}"]
    if form.is_block:
        precise = ", precise=True" * (rounding == "device_precise")
        return [f"rounding={case.uses(verdict.packed_blocks)}({form.precision}{precise})"]
    return [f"rounding={case.uses(verdict.packed)}"] if form.rounder and rounding != "host" else []
