"""Recognises a tt-metal checkout, and gives its modules what tt-metal's own scripts give them."""

import inspect
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from opsweep.modules import Checkout, SweepFolder
from opsweep.modules.seeding import last_seed
from opsweep.values import codec_for

SWEEPS = Path("tests/sweep_framework/sweeps")
_SEED_DRAW = (0, 20_000_000)
_randint = random.randint
_IN_A_REPRO = f"""
untouched, randint = random.getstate(), random.randint

def draw(*bounds):  # the module's first draw is its data seed
    is_seed, drawn = bounds == {_SEED_DRAW} and random.getstate() == untouched, randint(*bounds)
    return data_seed if is_seed else drawn

monkeypatch.setattr(random, "randint", draw)
"""


def recognise(folder: Path) -> Checkout | None:
    """`folder` is a checkout, its `tests/sweep_framework`, its sweeps folder, or a folder inside that."""
    for root in (folder, *folder.parents):
        sweeps = root / SWEEPS
        if (folder in (root, sweeps.parent) or folder.is_relative_to(sweeps)) and sweeps.is_dir():
            return Checkout(
                sweeps=str(folder if folder.is_relative_to(sweeps) else sweeps),
                paths=(str(sweeps.parent), str(root)),
                root=str(root),
                backend="ttnn",
                preload=(f"{__name__}:warm_up",),
                prepare=f"{__name__}:prepare",
                repro_source=_IN_A_REPRO,
                arguments=f"{__name__}:with_absent_keys",
                may_be_empty=True,
            )
    return None


def export_folder(folder: SweepFolder, name: str) -> Path:
    """Where `vectors_export` or `results_export` is: in a checkout, where tt-metal's tools have it."""
    root = folder.checkout.root
    return Path(root, SWEEPS.parent, name) if root else Path(name.partition("_")[0], name)


def warm_up() -> None:
    """Finding the codec reads every installed package's entry points, which no child should repeat."""
    codec_for("ttnn")


def prepare() -> None:
    random.randint = _randint_or_data_seed
    # Device fixtures still ask for this, though TT-NN has dropped that architecture. Where they are about
    # to run, the backend has imported ttnn.
    if ttnn := sys.modules.get("ttnn"):
        vars(ttnn.device).setdefault("is_grayskull", lambda device=None: False)


def with_absent_keys(run: Callable[..., Any], params: dict[str, Any]) -> dict[str, Any]:
    """An argument that a traced call left out becomes None. A `run` that can take their names gets those."""
    absent = {name for name, value in params.items() if isinstance(value, str) and value == "__ABSENT__"}
    params = params | dict.fromkeys(absent)
    for each in inspect.signature(run).parameters.values():
        if each.name == "__absent_keys__" or each.kind == each.VAR_KEYWORD:
            params["__absent_keys__"] = absent
    return params


def _randint_or_data_seed(a: int, b: int) -> int:
    """Most modules begin `run` with `torch.manual_seed(random.randint(0, 20000000))`.

    That draw gives the vector's own data seed, so the stored seed is the one that a unit test passes to
    torch, and a seed from a bug report gives the reporter's tensors. Any later draw is left alone.
    """
    is_seed = (a, b) == _SEED_DRAW and random.getstate() == random.Random(last_seed()).getstate()
    drawn = _randint(a, b)
    return last_seed() if is_seed else drawn
