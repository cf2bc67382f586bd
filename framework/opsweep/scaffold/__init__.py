"""Writing a first sweep module, for `opsweep new`."""

import keyword
import os
import re
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from opsweep.backends import DEFAULT_BACKEND, get_backend
from opsweep.errors import InputError, unknown
from opsweep.generation import generate
from opsweep.isolation import ChildFailed, Template, call
from opsweep.model import Selection
from opsweep.modules import find_folder
from opsweep.ops import CATALOG, Op, get_op, source
from opsweep.scaffold.draft import Draft
from opsweep.settings import settings

INLINE = ""
"""As `kernel`: write a function to edit into the module, and import none."""
_EXAMPLE = {
    "kernel": '''def kernel(a, b):
    """The code under test. Each parameter that is not an axis gets a drawn tensor."""
    return (b.float() / (1 + torch.exp(-a.float()))).to(a.dtype)
''',
    "reference": '''def reference(a, b):
    """What the kernel should give. It gets the same tensors in float64."""
    return b * torch.sigmoid(a)
''',
}
_EXAMPLE_EXTREMES = ["masked", "all_masked", "infinite"]
_SECONDS = 120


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
    chosen = _choose_op(name, op, kernel, reference)
    library = get_backend(backend or settings().backend or DEFAULT_BACKEND).name
    made = [each for each in file.parents if not each.exists()]
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with Template() as template:
            draft = _draft(folder, chosen, imported, library, template)
            file.write_text(_source(name, draft, kernel, imported, backend), "utf-8")
            if imported:
                _check(name, folder, template)
    except BaseException:
        file.unlink(missing_ok=True)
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


def _draft(
    folder: Path, op: Op | None, imported: dict[str, tuple[str, str]], backend: str, template: Template
) -> Draft:
    if not op and not imported:
        return Draft(None, backend, {"shapes": {"a": "...", "b": "..."}, "extremes": _EXAMPLE_EXTREMES})
    arguments = find_folder(folder), op and op.name, imported, backend
    template.preload(["opsweep.scaffold.findings"])
    # A kernel may crash on a call that it wasn't made for. The reference alone then has to do.
    with suppress(ChildFailed):
        return call(template, _find_draft, *arguments, True, timeout=_SECONDS)
    try:
        return call(template, _find_draft, *arguments, False, timeout=_SECONDS)
    except ChildFailed as error:
        raise InputError(f"trying the reference on small tensors failed: {error}") from None


def _find_draft(*arguments: Any) -> Draft:
    from opsweep.scaffold.findings import load_and_find  # It imports torch, which only the child needs.

    return load_and_find(*arguments)


def _source(
    name: str, draft: Draft, kernel: str | None, imported: dict[str, tuple[str, str]], backend: str | None
) -> str:
    op, inline, imports = CATALOG.get(draft.op or ""), "", []
    if kernel == INLINE and op:
        inline = source.definition(op, "kernel")
        inline = f"# The code under test: replace the body with a call of your own.\n{inline}"
        imports = source.imports(op)
    elif kernel == INLINE:
        inline, imports = "\n\n".join(_EXAMPLE.values()), ["import torch"]
    if re.search(r"[ (-]inf[,)\]]", repr([draft.keywords, draft.axes])):
        imports = ["from math import inf", "", *imports]
    tested = ".".join(imported["kernel"]) if "kernel" in imported else "the kernel below"
    against = (
        ".".join(imported["reference"]) if "reference" in imported else op.name if op else "its reference"
    )
    order = (
        "shapes",
        "ranks",
        "sizes",
        "empty",
        "broadcast",
        "dtypes",
        "mixed",
        "values",
        *draft.axes,
        "extremes",
        "skip",
    )
    said = draft.keywords | draft.axes
    environment = Environment(trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    environment.filters["literal"] = _literal
    return environment.from_string(files(__name__).joinpath("sweep.py.jinja").read_text("utf-8")).render(
        name=name,
        subject=op.name if op and kernel is None else f"{tested} against {against}",
        draft=draft,
        keywords={keyword: said[keyword] for keyword in order if keyword in said},
        backend=backend,
        names_backend=draft.backend != DEFAULT_BACKEND,
        imported=imported,
        inline=inline,
        imports=imports,
    )


def _literal(value: Any) -> str:
    """Only plain values get here, and the module imports `inf`."""
    return repr(value).replace("'", '"')


def _check(name: str, folder: Path, template: Template) -> None:
    done = generate(None, find_folder(folder), Selection(modules=(name,)), template)
    if errors := [each for each in done.errors if each.module == name]:
        raise InputError(f"{errors[0]}\nnothing was written")
