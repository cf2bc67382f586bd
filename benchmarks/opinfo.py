"""Kernels that nobody here wrote: torch's ops on torch's own OpInfo samples, each against its float64 form.

    python benchmarks/opinfo.py [--all-failures] [OP ...]

An op passes if every sample does, in float32 and in bfloat16. It prints the ops that don't, and the totals.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from opsweep import trial
from opsweep.backends import get_backend
from opsweep.formats.tensors import copies
from opsweep.model import Outcome

BACKEND = get_backend("torch")
DTYPES = (torch.float32, torch.bfloat16)
NO_REFERENCE = {
    "draws random numbers": """bernoulli cauchy exponential geometric log_normal multinomial normal rand_like
        randint_like randn_like uniform svd_lowrank pca_lowrank nn.functional.alpha_dropout
        nn.functional.dropout nn.functional.dropout2d nn.functional.dropout3d nn.functional.rrelu
        nn.functional.feature_alpha_dropout nn.functional.fractional_max_pool2d
        nn.functional.fractional_max_pool3d""",
    "leaves memory uninitialised": "empty_like new_empty new_empty_strided resize_ resize_as_",
    "reads memory outside its operand": "as_strided.partial_views",
    "is defined by the bits of its dtype": "nextafter hash_tensor",
}


UP_TO_SIGN = ("svd", "linalg.svd", "linalg.eig", "linalg.eigh")
"""Either sign of a singular vector or an eigenvector is right."""


def up_to_sign(outputs: Any) -> Any:
    return [each.abs() for each in outputs] if isinstance(outputs, tuple) else outputs


def module_for(op: Any, sample: Any, dtype: torch.dtype) -> SimpleNamespace | None:
    """The sample as a sweep module. None if it has no float tensor, or one that opsweep doesn't take."""
    leaves, layout = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [at for at, each in enumerate(leaves) if isinstance(each, torch.Tensor)]
    tensors = [leaves[at] for at in places]
    if not any(each.dtype is dtype for each in tensors):
        return None
    if any(each.is_complex() or each.layout is not torch.strided for each in tensors):
        return None

    def call(given: tuple[torch.Tensor, ...], working: torch.dtype) -> list[torch.Tensor]:
        filled = [working if each is dtype else each for each in leaves]
        for at, each in zip(places, given, strict=True):
            filled[at] = each
        first, args, kwargs = tree_unflatten(filled, layout)
        results = tree_leaves(op(first, *args, **kwargs))
        return [each for each in results if isinstance(each, torch.Tensor)]

    return SimpleNamespace(
        canonical=up_to_sign if op.name in UP_TO_SIGN else None,
        inputs=lambda: {f"x{at}": each for at, each in enumerate(tensors)},
        # Some ops update their operands, as batch_norm does its statistics.
        kernel=lambda *given: call(tuple(copies(given)), dtype),
        reference=lambda *given: call(given, torch.float64),
    )


def outcomes(op: Any) -> Iterator[tuple[str, Outcome]]:
    """Samples whose float64 form raises, or gives no tensor, have no reference."""
    for dtype in (each for each in DTYPES if {each, torch.float64} <= op.supported_dtypes("cpu")):
        torch.manual_seed(0)
        for number, sample in enumerate(op.sample_inputs("cpu", dtype, requires_grad=False)):
            if (module := module_for(op, sample, dtype)) is None:
                continue
            phases = ["reference"]  # a sample that torch itself refuses has none
            try:
                # Some samples ask for a result in float64. It is the values that are under test here.
                wide = [
                    each.dtype in (torch.float64, torch.complex128)
                    for each in module.kernel(*module.inputs().values())
                ]
                params = {"output_dtype": "float64"} if wide and all(wide) else {}
                yield f"{dtype} {number}", trial.run_trial(params, 0, BACKEND, "cpu", module, phases.append)
            except Exception as error:
                if phases[-1] != "reference":
                    yield f"{dtype} {number}", Outcome("NOT_RUN", None, f"{phases[-1]}: {error!r:.200}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*")
    parser.add_argument(
        "--all-failures", action="store_true", help="list every failing sample, not the first"
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    skipped = {name for names in NO_REFERENCE.values() for name in names.split()}
    totals: Counter[str] = Counter()
    for op in (each for each in op_db if each.name in (options.ops or [each.name])):
        found = [] if skipped & {op.name, op.full_name} else list(outcomes(op))
        failed = [(where, each) for where, each in found if each.status != "PASS"]
        totals.update(
            ops=1, judged=bool(found), failed=bool(failed), samples=len(found), failed_samples=len(failed)
        )
        for where, each in failed if options.all_failures else failed[:1]:
            print(f"{op.full_name}: {len(failed)} of {len(found)}; {where}: {each.message[:260]}", flush=True)
    passed = totals["judged"] - totals["failed"]
    print(f"{totals['ops']} ops, of which {totals['judged']} have a float64 reference")
    print(f"{passed} pass ({passed / totals['judged']:.1%})")
    print(f"{totals['samples'] - totals['failed_samples']:,} of {totals['samples']:,} samples pass")


if __name__ == "__main__":
    main()
