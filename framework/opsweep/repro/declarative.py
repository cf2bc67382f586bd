"""The body of a test that draws a vector's tensors, runs its op and judges it, without opsweep."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch import Tensor

from opsweep import trial
from opsweep.backends import Backend
from opsweep.backends.base import Script
from opsweep.comparison import Criteria
from opsweep.formats import FORMATS, plain_rounding
from opsweep.inputs import draw
from opsweep.memory.layouts import with_repeats
from opsweep.noise import Precision
from opsweep.noise.spread import Spread
from opsweep.noise.survey import Survey
from opsweep.ops import source
from opsweep.ops.call import Call, Input, as_outputs
from opsweep.repro import assertions
from opsweep.repro.document import Case, statement
from opsweep.trial import expectation, outputs, rules
from opsweep.trial.functions import call_by_name, unwrapped
from opsweep.values.source import call_arguments, call_source, literal


def write_inputs(case: Case, call: Call, backend: Backend, given: Mapping[str, Any] | None) -> None:
    """`given` is what the module's `inputs` takes, if it has one."""
    case.imports |= {"import torch"}
    if given is None:
        case.body.append(f"torch.manual_seed({call.data_seed})")
    else:
        made = call_source("sweep.inputs", [], given)
        case.body.append(f"given = {case.uses(outputs.given_tensors)}({made})")
    for slot in call.operands:
        if given is not None:
            drawn = f"given[{slot.label!r}]"
        elif slot.range:
            drawn = _drawn(case, slot, backend, call.drawn_coarsely(slot))
        else:
            filler = literal(slot.drawn.flatten()[0].item() if slot.drawn.numel() else 0)
            drawn = f"torch.full({list(slot.shape)}, {filler}, dtype={slot.drawn.dtype})"
        if slot.layout == "expanded":
            drawn = f"{case.uses(with_repeats)}({drawn})"
        if call.from_source:
            case.body.append(f"{slot.variable}_drawn = {drawn}")
            drawn = f"{slot.variable}_drawn"
        case.body.append(f"{slot.variable} = {backend.store_source(drawn, slot)}")


def _drawn(case: Case, slot: Input, backend: Backend, coarse: bool) -> str:
    assert slot.range is not None
    inputs, form, shape = slot.range, FORMATS[slot.dtype], literal(list(slot.shape))
    function, args = draw.sampler(inputs, form)

    def sample(size: str) -> str:
        return f"{ordinary(size)}.bfloat16().float()" if coarse else ordinary(size)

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


def _own(case: Case, name: str, function: Callable[..., Any], keywords: Sequence[str] = ()) -> str:
    """Source for one of the module's functions, which takes the operands in their order."""
    names = unwrapped(function)[1]
    parts = [f"sweep.{name}"] if names is None else [case.uses(call_by_name), f"sweep.{name}", literal(names)]
    if names is None and not keywords:
        return parts[0]
    case.imports.add("from functools import partial")
    return f"partial({', '.join([*parts, *keywords])})"


def write_op(case: Case, call: Call, script: Script) -> None:
    """What runs the op. It leaves `actual`."""
    if call.op.expression and not (call.kernel and call.reference):
        case.definitions.append(source.definition(call.op, source.function_name(call.op)))
        case.imports.update(source.imports(call.op))
    for each in (as_outputs, *script.carried):
        case.uses(each)
    if call.kernel:
        case.body.append(f"kernel = {_own(case, 'kernel', call.kernel)}")
    for name, value in call.env.items():
        case.fixtures.append("monkeypatch")
        change = f"setenv({name!r}, {value!r})" if value else f"delenv({name!r}, raising=False)"
        case.body.append(f"monkeypatch.{change}")
    case.body.append(script.body)


def write_verdict(case: Case, call: Call, backend: Backend) -> None:
    expected = trial.reference(call)
    if call.kernel:
        stored = f"[{', '.join(slot.variable for slot in call.operands)}]"
        arguments = ["actual", stored, "after", literal(list(call.mutated)), str(len(expected))]
        case.body.append(statement(f"actual = {case.uses(assertions.checked_outputs)}", arguments))
    suffix = "_drawn" if call.from_source else ""
    exact = [f"{slot.variable}{suffix}.to(torch.{call.widened(slot)})" for slot in call.operands]
    case.body.append(f"exact = [{', '.join(exact)}]")

    accepted = [rules.accepted_formats(call, backend, at, expected) for at in range(len(expected))]
    precisions = rules.precisions(call, backend, accepted)
    derived = _needs_noise(call, backend, expected, precisions)
    _write_rules(case, call, backend, expected, accepted, precisions if derived else None)

    readings = expectation.readings(call)
    varied = list(readings[0]) if readings else []
    fixed = {
        name: value for name, value in expectation.reference_keywords(call).items() if name not in varied
    }
    keywords = [*call_arguments([], fixed), *(f"{name}={name}" for name in varied)]
    if call.reference:
        own = _own(case, "reference", call.reference, keywords)
        made = f"{case.uses(outputs.reference_outputs)}({own}, {list(call.mutated)}, *inputs)"
    else:
        inputs = (
            "*inputs" if len(call.operands) == len(call.op.operands) else f"*inputs[:{len(call.op.operands)}]"
        )
        made = f"as_outputs({source.function_name(call.op)}({', '.join([inputs, *keywords])}))"
    if derived:
        arguments = [
            "actual",
            f"lambda *inputs: {made}",
            "exact",
            "rules",
            _precisions(case, *precisions),
            *_canonical(case, call),
        ]
        if hardware := backend.hardware_step(call):
            arguments.append(f"hardware={_partial(case, hardware)}")
        check = statement(case.uses(assertions.assert_sound), arguments)
    else:
        check = statement(
            case.uses(assertions.assert_close), ["actual", made.replace("*inputs", "*exact", 1), "rules"]
        )
    if not readings:
        case.body.append(check)
        return
    stated = {name: call.arguments[name] for name in varied}
    case.body += [
        f"\ndef verify({', '.join(varied)}):\n{textwrap.indent(check, '    ')}\n",
        statement(case.uses(assertions.assert_any), ["verify", *map(literal, [stated, *readings])]),
    ]


def _needs_noise(call: Call, backend: Backend, expected: list[Tensor], precisions: Any) -> bool:
    """The code that derives it is long, so a test of an op that rounds only once goes without."""
    if call.reference or call.canonical or call.op.gives in ("index", "ranking"):
        return True
    if backend.budget(call).worst < 1:
        return False
    if backend.hardware_step(call):
        return True
    survey = Survey(precisions[0], [precisions[1]] * len(expected), precisions[1])
    return not Spread(expectation.reference_function(call), call.exact_inputs(), expected, survey).is_zero


def _canonical(case: Case, call: Call) -> list[str]:
    if call.canonical is None:
        return []
    function = expectation.canonical_function(call)
    own = _own(case, "canonical", function, call_arguments([], function.keywords))
    return [f"partial({case.uses(outputs.canonical_outputs)}, {own})"]


def _write_rules(
    case: Case, call: Call, backend: Backend, expected: list[Tensor], accepted: Any, precisions: Any
) -> None:
    case.imports.add("from functools import partial")
    if call.canonical:
        expected = outputs.canonical_outputs(
            expectation.canonical_function(call), expected, *call.exact_inputs()
        )
    lines = []
    for index, forms in enumerate(accepted):
        dtypes: dict[tuple[str, ...], list[str]] = {}
        for form in forms:
            judged = rules.canonical_format(call, form, expected[index]) if call.canonical else form
            criteria = rules.criteria(call, backend, judged, rules.thresholds(call, index, judged, expected))
            fields = [
                _partial(case, plain_rounding(judged, backend.rounding(call))),
                _criteria(case, criteria),
            ]
            if not judged.is_float and rules.wraps(call, index):
                fields.append("wraps=True")
            if precisions and (
                precision := rules.delivered(backend.budget(call), criteria, judged, *precisions)
            ):
                fields.append(f"precision={_precision(case, precision)}")
            dtypes.setdefault(tuple(fields), []).append(f"torch.{form.holder}")
        start = case.uses(assertions.Rule)
        each = [
            statement(start, [f"[{', '.join(names)}]", *fields], indent=12)
            for fields, names in dtypes.items()
        ]
        lines.append(f"[{', '.join(each)}],")
    case.body.append("\n".join(["rules = [", textwrap.indent("\n".join(lines), "    "), "]"]))
    if call.op.gives == "ranking":
        case.body.append("rules = rules[: max(1, len(actual))]  # the indices may be left out")


def _partial(case: Case, function: partial[Any]) -> str:
    name = case.uses(function.func)
    keywords = {key: value for key, value in function.keywords.items() if not callable(value)}
    return call_source("partial", [name], keywords) if keywords else name


def _criteria(case: Case, criteria: Criteria) -> str:
    stated = {name: value for name, value in criteria._asdict().items() if value is not None}
    return call_source(case.uses(Criteria), [], stated)


def _precision(case: Case, precision: Precision) -> str:
    eps, tiny = (f"2**{math.frexp(each)[1] - 1}" for each in precision)
    return f"{case.uses(Precision)}({eps}, {tiny})"


def _precisions(case: Case, stored: list[Precision], inside: Precision) -> str:
    return f"([{', '.join(_precision(case, each) for each in stored)}], {_precision(case, inside)})"
