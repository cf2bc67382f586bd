"""What `opsweep new` finds out about an op. This runs the user's code, so it runs in a child."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

import torch

from opsweep import trial
from opsweep.credentials import hide_secrets
from opsweep.defaults.geometry import ANY, RANKS
from opsweep.defaults.keywords import keyword_values
from opsweep.defaults.suites import Case, Design, usual_dtypes
from opsweep.errors import InputError
from opsweep.formats import FORMATS
from opsweep.modules import SweepFolder
from opsweep.modules.loading import enter
from opsweep.ops import Op, get_op
from opsweep.ops.operand import INPUTS
from opsweep.scaffold.domains import find_values
from opsweep.scaffold.draft import Draft
from opsweep.scaffold.extremes import is_extreme
from opsweep.scaffold.forms import SHARED, find_form, parameters
from opsweep.scaffold.probe import Form, Probe, arguments_for
from opsweep.scaffold.relations import Relations, find_relations
from opsweep.trial.expectation import reference_function
from opsweep.trial.functions import OUT, signature


def load_and_find(
    folder: SweepFolder, op: str | None, imported: dict[str, tuple[str, str]], backend: str, try_kernel: bool
) -> Draft:
    enter(folder.checkout)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    return find_draft(
        op, {role: _load(role, *where) for role, where in imported.items()}, backend, try_kernel
    )


def find_draft(
    op: str | None, functions: dict[str, Callable[..., Any]], backend: str, try_kernel: bool = True
) -> Draft:
    """`functions` has the `kernel` and the `reference`, if there are any."""
    search = _Search(SimpleNamespace(**functions), Draft(op, backend))
    if op:
        search.for_catalog(op, functions.get("kernel"), try_kernel)
    else:
        search.for_reference(Probe(functions["reference"], functions["kernel"]), try_kernel)
    return search.draft


def _load(role: str, module: str, name: str) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = resolve_name(f"{module}:{name}")
    except Exception as error:
        raise InputError(f"--{role}: can't import {name} from {module}: {error}") from None
    if not callable(function):
        raise InputError(f"--{role}: {module}.{name} is not a function")
    return function


def _promotes(op: Op, kernel: Callable[..., Any] | None) -> bool:
    """A kernel shows that it is meant for operands of two dtypes by giving the wider."""
    if kernel is None:
        return True
    probe = Probe(op.function, kernel)
    for wide in (0, len(op.operands) - 1):
        arguments = {
            each.prefix: torch.full([4, 8], 0.5, dtype=torch.float32 if at == wide else torch.bfloat16)
            for at, each in enumerate(op.operands)
        }
        outputs = probe.run_kernel(arguments | op.keywords, None).outputs
        if not outputs or outputs[0].dtype not in (torch.float32, torch.bool):
            return False
    return True


def _wider_weights(op: Op, kernel: Callable[..., Any]) -> list[str]:
    """A norm's weights, if the kernel takes them in float32 beside 16-bit rows."""
    rows, *weights = [each.split() for each in op.shapes.split(",")] if op.shapes else [[]]
    if op.forward or not weights or any(each != rows[-1:] for each in weights):
        return []
    first, *others = op.prefixes
    arguments = {first: torch.ones(4, 8, dtype=torch.bfloat16)} | {name: torch.ones(8) for name in others}
    is_taken = Probe(op.function, kernel).run_kernel(arguments | op.keywords, None).outputs
    return [name.removeprefix("input_") for name in others] if is_taken else []


def _is_extreme(call: Any, expected: list[torch.Tensor], dtype: str) -> bool:
    if FORMATS[dtype].is_float:
        return is_extreme(reference_function(call), call.exact_inputs())
    return not _fits(expected, dtype)


def _fits(outputs: list[torch.Tensor] | None, dtype: str) -> bool:
    form = FORMATS[dtype]
    return all(
        bool(((form.min <= each.double()) & (each.double() <= form.max)).all()) for each in outputs or ()
    )


class _Search:
    def __init__(self, module: Any, draft: Draft) -> None:
        self.module, self.draft, self._said = module, draft, draft.keywords

    def for_catalog(self, name: str, kernel: Callable[..., Any] | None, try_kernel: bool) -> None:
        op = get_op(name)
        self._said["dtypes"] = usual_dtypes(op, self.draft.backend)
        # An imported function need not take the op's keywords.
        for keyword, default in op.keywords.items():
            if kernel is None or keyword in signature(kernel).named:
                self.draft.axes[keyword] = keyword_values(keyword, default)
        if (
            op.elementwise
            and not op.forward
            and op.takes != "integer"
            and try_kernel
            and _promotes(op, kernel)
        ):
            values = [each.prefix.removeprefix("input_") for each in op.operands if each.role == "value"]
            self._said |= {"mixed": values[1:]} if values[1:] else {}
        if kernel and try_kernel and (weights := _wider_weights(op, kernel)):
            self._said["mixed"] = weights
        if op.gives == "cast" and kernel is None:
            self.draft.axes["output_dtype"] = self._said["dtypes"]
        self._find_extremes()

    def for_reference(self, probe: Probe, try_kernel: bool) -> None:
        wanted, kernel = parameters(probe), probe.kernel
        assert kernel is not None
        probe.kernel = kernel if try_kernel else None
        likeliest, shared = find_form(probe, wanted)
        if shared is None:
            probe.kernel = None
        form = shared or likeliest
        self._said["dtypes"] = usual_dtypes(None, self.draft.backend)
        if form is None or sum(each.kind != "number" for each in form) > len(INPUTS):
            why = f"; it raised {hide_secrets(probe.first_error):.200}" if probe.first_error else ""
            self.draft.notes.append(
                f"no shapes were found that the reference accepts, so `inputs` is a guess{why}"
            )
            self._said["sizes"] = {"M": range(1, 4097), "N": range(1, 4097)}
            self.draft.unknown = {each.name: each.kind for each in wanted if each.kind != "number"}
            self.draft.axes |= {each.name: [each.number] for each in wanted if each.kind == "number"}
            return
        relations = find_relations(probe, form, steered=form != likeliest)
        self._describe(probe, relations)
        if relations.kernel_has_one_rank:
            self.draft.notes.append(
                "the kernel raised on other ranks; start a shape with `...` to sweep them"
            )
        self._find_writes(probe, relations.form_at({}, [2]))
        self.draft.axes |= {each.name: [each.number] for each in form if each.kind == "number"}
        self._keep_accepted_shapes(relations)
        self._find_keywords(probe.reference, kernel, form)
        self._find_extremes()

    def _describe(self, probe: Probe, relations: Relations) -> None:
        values = find_values(probe, relations)
        self._said["shapes"] = {name: " ".join(terms) for name, terms in relations.patterns.items()}
        if not any(each.kind == "float" for each in relations.form):
            self._said["dtypes"] = usual_dtypes(get_op("bitwise_and"), self.draft.backend)
        if relations.sizes:
            self._said["sizes"] = relations.sizes
        if values:
            self._said["values"] = values
        self._find_mixed(probe, relations)
        if list(relations.patterns.values()).count([ANY]) == len(relations.patterns) > 1:
            self._find_broadcasts(probe, relations)

    def _find_mixed(self, probe: Probe, relations: Relations) -> None:
        """A norm's weight is often kept in float32 beside 16-bit rows."""
        wide = arguments_for(relations.form_at({}, [2]))
        floats = [each.name for each in relations.form if each.kind == "float"]
        narrow = wide | {name: wide[name].bfloat16() for name in floats}
        if names := [
            name
            for name in floats[1:]
            if SHARED.fullmatch(name)
            and wide[name].ndim == 1
            and probe.kernel
            and probe.run_kernel(narrow | {name: wide[name].float()}, None).outputs
        ]:
            self._said["mixed"] = names

    def _find_broadcasts(self, probe: Probe, relations: Relations) -> None:
        full = relations.form_at({}, [4, 6])

        def smaller(name: str) -> list[Form]:
            return [
                tuple(each._replace(shape=shape) if each.name == name else each for each in full)
                for shape in [(1, 6), (4, 1), (6,), ()]
            ]

        names = [name for name in relations.patterns if all(map(probe.accepts, smaller(name)))]
        # Arithmetic in torch broadcasts whether or not that is meant. A kernel that refuses every kind isn't.
        taken = [name for name in names if any(map(probe.kernel_accepts, smaller(name)))]
        if taken != names:
            refused = ", ".join(name for name in names if name not in taken)
            self.draft.notes.append(f"the kernel raised on every broadcast of {refused}, so none is swept")
        if len(taken) < len(relations.patterns):
            self._said["broadcast"] = taken or False

    def _find_writes(self, probe: Probe, form: Form) -> None:
        arguments = arguments_for(form)
        written = probe.run(arguments).written
        if probe.kernel:
            tried = probe.run_kernel(arguments, torch.bfloat16)
            if tried.returned_nothing and not written:
                written = [name for name in tried.written if name != OUT or OUT in arguments]
            outputs = tried.outputs or []
            # Statistics beside the result, such as a log-sum-exp, are kept in float32.
            is_statistic = [
                each.dtype is torch.float32 and each.numel() < outputs[0].numel() for each in outputs
            ]
            if any(is_statistic) and not written:
                self.draft.axes["output_dtype"] = [
                    tuple("float32" if each else None for each in is_statistic)
                ]
        prefixes = dict(zip(self._said["shapes"], (each.prefix for each in INPUTS), strict=False))
        named = signature(self.module.kernel).named
        self.draft.mutates = self.module.mutates = [n if n in named else prefixes[n] for n in written]

    def _design(self) -> Design:
        said = {name: value for name, value in self._said.items() if name not in ("extremes", "skip")}
        return Design(self.draft.op, backend=self.draft.backend, axes=self.draft.axes, **said)

    def _expected(self, design: Design, case: Case) -> tuple[Any, list[torch.Tensor] | None]:
        """The call of a case, and what the reference gives. None for that if it raises."""
        try:
            call = trial.draw(trial.plan(design.vector(case, 3) or {}, 0, self.module))
            return call, trial.reference(call)
        except Exception:
            return None, None

    def _refuses(self, design: Design, cases: Iterable[Case]) -> bool:
        return any(self._expected(design, each)[1] is None for each in cases)

    def _count_refused(self) -> int:
        design = self._design()
        points = (point for point, _ in design.geometry.edges())
        return sum(self._refuses(design, [Case(point, design.dtypes[0])]) for point in points)

    def _keep_accepted_shapes(self, relations: Relations) -> None:
        design = self._design()
        geometry, dtype = design.geometry, design.dtypes[0]
        if not FORMATS[dtype].is_float:  # A module's reference doesn't wrap, so its results must fit.
            results = {
                name: self._expected(design, Case(geometry.usual(), name))[1] for name in design.dtypes
            }
            self._said["dtypes"] = [name for name, each in results.items() if _fits(each, name)] or [dtype]
        if len(geometry.depths) > 1:
            possible = RANKS[geometry.named_rank :]
            ranks = [n for n in possible if not self._refuses(design, [Case(geometry.usual(n, True), dtype)])]
            if ranks and ranks != list(possible):
                self._said["ranks"] = ranks
        empty = [self._expected(design, Case(each, dtype))[1] for each in design.empty_points()]
        if any(outputs is None or any(each.isnan().any() for each in outputs) for outputs in empty):
            self._said["empty"] = False
        # Each size was tried alone. If the reference refuses two together, some stay as they were found.
        if not self._count_refused():
            return
        free = self._said.get("sizes", {})
        self._said["sizes"] = sizes = {name: [size] for name, size in relations.found.items()}
        for name in list(sizes):
            pinned = sizes.pop(name)
            sizes |= {name: free[name]} if name in free else {}
            if self._count_refused():
                sizes[name] = pinned
        self.draft.notes.append("the reference refuses some sizes together, so not all of them vary")

    def _find_keywords(self, reference: Callable[..., Any], kernel: Callable[..., Any], form: Form) -> None:
        axes, tensors = self.draft.axes, self._said["shapes"]
        declared = {} if signature(reference).any_tensors else inspect.signature(reference).parameters
        for name, parameter in declared.items():
            default = axes[name][0] if name in axes else parameter.default
            is_plain = isinstance(default, bool | int | float | str | tuple | None)
            if name in tensors or not is_plain or name not in signature(kernel).named:
                continue
            kept = [default]
            for value in keyword_values(name, default, parameter.annotation)[1:]:
                axes[name] = [*kept, value]
                design = self._design()
                cases = [*design.keyword_cases(), *design.shape_cases()]
                if not self._refuses(
                    design, (each for each in cases if each.keywords.get(name, default) == value)
                ):
                    kept.append(value)
            axes[name] = kept
            if len(kept) == 1 and parameter.default is not parameter.empty:
                del axes[name]

    def _find_extremes(self) -> None:
        design = self._design()
        floats = [FORMATS[name] for name in design.dtypes if FORMATS[name].kind == "float"]
        tried = [max(floats, key=lambda each: each.max).name] if floats else []
        # The catalog's integers wrap, but a divisor or a multiple that overflows means nothing.
        if self.draft.op in (None, "gcd", "lcm"):
            tried += [name for name in design.dtypes if not FORMATS[name].is_float][:1]
        extremes: dict[str, None] = {}
        skipped: dict[str, None] = {}
        for case in design.value_cases():
            edge = str(case.edge)
            if case.dtype not in tried or edge in skipped or design.vector(case) is None:
                continue
            call, expected = self._expected(design, case)
            if expected is None and self.draft.op is None:
                skipped[edge] = None
                extremes.pop(edge, None)
            elif expected is not None and edge not in extremes and _is_extreme(call, expected, case.dtype):
                extremes[edge] = None
        self._said |= {
            name: list(edges) for name, edges in [("extremes", extremes), ("skip", skipped)] if edges
        }
