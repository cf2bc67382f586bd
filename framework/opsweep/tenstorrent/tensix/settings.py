"""The axes that set up a core, and TT-NN's defaults for those that a vector leaves out.

The defaults are those of ttnn 0.81.1, as the kernels that it compiles show them.
"""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from opsweep.errors import InputError, Unsupported, unknown
from opsweep.formats import FORMATS
from opsweep.ops.call import Plan, Slot
from opsweep.tenstorrent.tensix.memory import parse_pair

FIDELITIES = ("LoFi", "HiFi2", "HiFi3", "HiFi4")
FAST, PRECISE, PAD = "fast_and_approximate_mode", "bfp8_pack_precise", "pad_value"
FLAGS = ("fp32_dest_acc_en", "packer_l1_acc", "math_approx_mode")
COMPUTE = ("math_fidelity", *FLAGS)
"""The fields of a compute kernel config."""

MATMULS = ("matmul", "linear", "addmm")
SUMS = ("add", "sub", "rsub")
_REDUCTIONS = ("sum", "mean", "max", "min")
_RMS_NORMS = ("rms_norm", "rms_norm_plain")
_NORMS = ("layer_norm", "layer_norm_plain", *_RMS_NORMS)
_FUNCTIONS = (
    "bias_gelu",
    "div",
    "erf",
    "exp",
    "gelu",
    "log",
    "log10",
    "log1p",
    "log2",
    "mish",
    "rsqrt",
    "sqrt",
    "tanh",
)
TAKEN_BY: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(
        (*COMPUTE, "compute_kernel_config"), (*MATMULS, *_REDUCTIONS, *_NORMS, "softmax", "std", "var")
    ),
    "core_grid": MATMULS,
    "program_config": (*MATMULS, *_NORMS),
    FAST: (*SUMS, "mul", *_FUNCTIONS, *_REDUCTIONS),
}
"""TT-NN's ops that have each setting."""


class Settings(Struct, frozen=True):
    math_fidelity: str = "HiFi4"
    fp32_dest_acc_en: bool = False
    packer_l1_acc: bool = False
    math_approx_mode: bool = False
    on_matrix_unit: bool = False
    """Whether the op adds and multiplies there, and not on the vector unit, which works in float32."""

    @property
    def phases(self) -> int:
        return FIDELITIES.index(self.math_fidelity) + 1


def parse_fidelity(value: Any) -> str:
    """A name in any letter case, or TT-NN's own `MathFidelity`."""
    name = str(value).rpartition(".")[2].strip().lower()
    for each in FIDELITIES:
        if each.lower() == name:
            return each
    raise unknown("math fidelity", value, FIDELITIES)


def parse_compute_config(value: Any) -> dict[str, Any]:
    """A dict of some of the fields, or TT-NN's own object, which has them all."""
    if all(hasattr(value, name) for name in COMPUTE):
        value = {name: getattr(value, name) for name in COMPUTE}
    if not isinstance(value, Mapping):
        raise InputError(f"a compute kernel config is TT-NN's own, or a dict of {', '.join(COMPUTE)}")
    for name, each in value.items():
        if name not in COMPUTE:
            raise unknown("field", name, COMPUTE, "in a compute kernel config")
        if name in FLAGS and each not in (False, True):
            raise InputError(f"{name} is True or False, not {each!r}")
    return {name: bool(each) if name in FLAGS else parse_fidelity(each) for name, each in value.items()}


def parse_grid(value: Any) -> tuple[int, int]:
    """Rows and columns of cores, or TT-NN's own `CoreGrid`."""
    return parse_pair((value.y, value.x) if hasattr(value, "x") else value, "a core grid")


def parse_block_width(config: Any) -> int | None:
    """A program config's `in0_block_w`. None for one of TT-NN's own that is not a matmul's."""
    if type(config).__name__.endswith("ProgramConfig"):
        return getattr(config, "in0_block_w", None)
    match config:
        case {"in0_block_w": int(width), **rest} if width > 0 and not rest:
            return width
    raise InputError(f'a program config is TT-NN\'s own, or such as {{"in0_block_w": 2}}; not {config!r}')


def _check_pad_value(value: Any) -> None:
    if not isinstance(value, Real):
        raise InputError(f"the padding holds a number, not {value!r}")


AXES: dict[str, Any] = {
    "math_fidelity": parse_fidelity,
    **dict.fromkeys((*FLAGS, FAST, PRECISE), (False, True)),
    "compute_kernel_config": parse_compute_config,
    "core_grid": parse_grid,
    "program_config": parse_block_width,
    PAD: _check_pad_value,
}


def check_settings(plan: Plan) -> None:
    """Raise `Unsupported` for a setting that the op can't be given, so that none is ever dropped."""
    options, name = plan.options, plan.op.name
    for axis in () if plan.kernel else TAKEN_BY.keys() & options.keys():
        if name not in TAKEN_BY[axis] and (axis != FAST or options[FAST]):
            raise Unsupported(f"ttnn.{name} has no {axis}")
    if "core_grid" in options and "program_config" in options:
        raise Unsupported("TT-NN takes a core grid or a program config, not both")
    if getattr(options.get("program_config"), "fused_activation", None):
        raise Unsupported(f"a program config with a fused activation computes another op than {name}")
    for slot in plan.operands:
        form, value = FORMATS[slot.dtype], pad_value(plan, slot)
        if not form.is_float and not (form.min <= value <= form.max and value == math.floor(value)):
            raise Unsupported(f"padding in {slot.dtype} can't hold {value}")


def is_tiled(slot: Slot) -> bool:
    return slot.layout in (None, "tile")


def pad_value(plan: Plan, slot: Slot) -> float:
    value: float = plan.options.get(PAD, 0) if is_tiled(slot) else 0
    return value


def packs_precisely(plan: Plan) -> bool:
    """TT-NN does so in a typecast to `bfloat8_b`, and nowhere else."""
    return plan.op.name == "typecast" and plan.kernel is None and plan.output_dtype == "bfloat8_b"


def stated_settings(plan: Plan) -> dict[str, Any]:
    """The fields of the compute kernel config that the vector states. A single axis overrides the whole."""
    # An axis that a module's own functions name is theirs, and yet says how the kernel is set up.
    axes = {**plan.context, **plan.kwargs, **plan.options}
    found: dict[str, Any] = {}
    for part in (axes.get("compute_kernel_config"), *({name: axes.get(name)} for name in COMPUTE)):
        try:
            found |= parse_compute_config(part)
        except InputError:  # It is unstated, or means something else to the module.
            continue
    return found


def settings_of(plan: Plan, arch: str) -> Settings:
    stated = stated_settings(plan)
    settings = replace(_defaults(plan, arch), **stated)
    # The vector unit needs the 32-bit accumulator to keep its precision from step to step.
    return replace(settings, on_matrix_unit=True) if stated.get("fp32_dest_acc_en") is False else settings


def _defaults(plan: Plan, arch: str) -> Settings:
    name, forms = plan.op.name, [FORMATS[slot.dtype] for slot in plan.operands]
    if not all(form.is_float for form in forms) and plan.op.expression is not None:
        return Settings()
    float32s = [form.name == "float32" for form in forms]
    wide = any(float32s) or plan.output_dtype == "float32"
    fast = plan.options.get(FAST, name in SUMS)
    if name in MATMULS or plan.op.expression is None or (name == "outer" and not any(float32s)):
        return _matmul_defaults(plan, arch)
    if name in (*SUMS, "mul"):
        on_unit = (fast or any(form.is_block for form in forms)) and not all(float32s)
        return Settings(fp32_dest_acc_en=wide, on_matrix_unit=on_unit)
    if name in _REDUCTIONS:
        return Settings(fp32_dest_acc_en=True, on_matrix_unit=fast or not float32s[0])
    if name in _RMS_NORMS:
        return Settings(math_approx_mode=True, on_matrix_unit=True)
    if name in (*_NORMS, "softmax", "normalize_hw", "normalize_global"):
        return Settings("HiFi4", True, math_approx_mode=name == "softmax" and not wide, on_matrix_unit=True)
    if name == "prod":
        return Settings(fp32_dest_acc_en=forms[0].name != "bfloat16", on_matrix_unit=True)
    return Settings(fp32_dest_acc_en=wide or name in ("std", "var"), math_approx_mode=bool(fast))


def factors(plan: Plan) -> tuple[Slot, ...]:
    """The operands of a matrix product."""
    return plan.operands[1:] if plan.op.name == "addmm" else plan.operands[:2]


def _matmul_defaults(plan: Plan, arch: str) -> Settings:
    forms = [FORMATS[slot.dtype] for slot in factors(plan)]
    # It is ttnn.matmul that lowers the fidelity for these. A module's kernel has no such excuse.
    is_placed = plan.kernel is None and plan.options.keys() & {"core_grid", "program_config"}
    fidelity = "LoFi" if is_placed or all(form.is_block for form in forms) else "HiFi2"
    if all(form.name == "float32" for form in forms):
        fidelity = "HiFi3" if arch == "wormhole_b0" else "HiFi4"
    wide = (plan.output_dtype or forms[0].name) == "float32"
    return Settings(fidelity, wide, not wide, on_matrix_unit=plan.op.expression is not None)
