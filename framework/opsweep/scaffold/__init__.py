"""Writing a first sweep module, for `opsweep new`."""

import keyword
import os
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from opsweep.backends import DEFAULT_BACKEND, get_backend
from opsweep.errors import InputError, unknown
from opsweep.generation import generate
from opsweep.isolation import Template
from opsweep.model import Selection
from opsweep.modules import find_folder
from opsweep.ops import CATALOG, Op, get_op, source
from opsweep.settings import settings
from opsweep.values.source import literal

INLINE = ""
"""As `kernel`: write a function to edit into the module, and import none."""
_EXAMPLE = {
    "kernel": '''def kernel(a, b):
    """The code under test. Each parameter that is not an axis gets a drawn tensor."""
    return torch.sigmoid(a) * b
''',
    "reference": '''def reference(a, b):
    """What the kernel should give. It gets the same tensors in float64."""
    return b / (1 + torch.exp(-a))
''',
}


def new_sweep(
    name: str,
    sweeps: str | None = None,
    *,
    op: str | None = None,
    kernel: str | None = None,
    reference: str | None = None,
    backend: str | None = None,
) -> Path:
    """Write the module `name`, and return its file. `kernel` and `reference` are `MODULE:FUNCTION`.

    A module that wouldn't generate is an error, and leaves nothing behind.
    """
    if not all(part.isidentifier() and part[0] != "_" for part in name.split(".")):
        raise InputError(f"{name!r} can't name a module; use Python names with dots, such as eltwise.my_gelu")
    folder = Path(sweeps or settings().sweeps or "sweeps")
    if folder.is_dir():
        folder = Path(os.path.relpath(find_folder(folder).path))
    file = folder.joinpath(*name.split(".")).with_suffix(".py")
    if file.exists():
        raise InputError(f"{file} exists already; choose another name, or delete it")
    imported = {
        role: _function(role, spec, folder)
        for role, spec in [("kernel", kernel), ("reference", reference)]
        if spec
    }
    text = _source(name, _choose_op(name, op, kernel, reference), kernel, imported, backend)
    made = [each for each in file.parents if not each.exists()]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, "utf-8")
    try:
        if imported:
            _check(name, folder)
    except BaseException:
        file.unlink()
        for each in made:
            each.rmdir()
        raise
    return file


def _choose_op(name: str, op: str | None, kernel: str | None, reference: str | None) -> Op | None:
    leaf = name.rpartition(".")[2]
    if op or (leaf in CATALOG and not reference):
        return get_op(op or leaf)
    if kernel is None:
        error = unknown("op", leaf, CATALOG)
        raise InputError(f"{error}\nname an op with --op, or test a function of your own with --kernel")
    if bool(kernel) != bool(reference):
        raise InputError(
            "the kernel needs something to be compared with: add --op NAME or --reference MODULE:FUNCTION"
            if kernel
            else "with --reference, name the kernel too: --kernel MODULE:FUNCTION"
        )
    return None


def _function(role: str, spec: str, folder: Path) -> tuple[str, str]:
    module, _, function = spec.rpartition(":")
    if module.endswith(".py"):
        # Sweep modules can import from the folder that holds the sweeps folder.
        root, file = folder.resolve().parent, Path(module).resolve()
        if not file.is_file():
            raise InputError(f"--{role}: there is no file {module}")
        if not file.is_relative_to(root):
            raise InputError(f"--{role}: {module} is outside {root}; install it, and give its module's name")
        module = ".".join(file.relative_to(root).with_suffix("").parts)
    if not all(
        each.isidentifier() and not keyword.iskeyword(each) for each in (*module.split("."), function)
    ):
        raise InputError(f"--{role} takes MODULE:FUNCTION or FILE.py:FUNCTION, not {spec!r}")
    return module, function


def _source(
    name: str, op: Op | None, kernel: str | None, imported: dict[str, tuple[str, str]], backend: str | None
) -> str:
    usual = get_backend(backend or settings().backend or DEFAULT_BACKEND).usual_axes
    inline = ""
    if kernel == INLINE and op:
        inline = source.definition(op, "kernel")
        inline = f"# The code under test: replace the body with a call of your own.\n{inline}"
    elif kernel == INLINE:
        inline = "\n\n".join(_EXAMPLE.values())
    tested = ".".join(imported["kernel"]) if "kernel" in imported else "the kernel below"
    against = (
        ".".join(imported["reference"]) if "reference" in imported else op.name if op else "its reference"
    )
    environment = Environment(trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    environment.filters["literal"] = lambda value: literal(value).replace("'", '"')
    return environment.from_string(files(__name__).joinpath("sweep.py.jinja").read_text("utf-8")).render(
        name=name,
        subject=op.name if op and kernel is None else f"{tested} against {against}",
        op=op and op.name,
        backend=backend,
        axes=_axes(op, usual, kernel),
        imported=imported,
        inline=inline,
        imports=source.imports(op) if op else ["import torch"],
    )


def _axes(op: Op | None, usual: Mapping[str, Sequence[str]], kernel: str | None) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {name: list(values) for name, values in usual.items()}
    ranges = [each.range for each in op.operands] if op else [(-10, 10)]
    if op and len(set(ranges)) > 1:
        axes |= {f"{each.prefix}_range": [each.range] for each in op.operands}
    else:
        axes["range"] = ranges[:1]
    if op and op.gives == "cast" and kernel is None:
        axes["output_dtype"] = axes["dtype"]
    if op and op.takes == "integer":
        axes["dtype"] = ["int32"]
    if op and not kernel:  # an imported function need not take the op's keywords
        axes |= {name: [default] for name, default in op.keywords.items()}
    return axes


def _check(name: str, folder: Path) -> None:
    with Template() as template:
        done = generate(None, find_folder(folder), Selection(modules=(name,)), template)
    if errors := [each for each in done.errors if each.startswith((f"module {name}:", f"module {name},"))]:
        raise InputError(f"{errors[0]}\nnothing was written")
