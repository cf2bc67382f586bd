"""From a YAML sweep's tests to vectors, each with its data seed."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from inspect import signature
from itertools import islice, product
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from opsweep.disk import file_name
from opsweep.errors import InputError, unknown
from opsweep.model import Vector
from opsweep.ops import CATALOG
from opsweep.tenstorrent.ttmetal.assembly import assemble
from opsweep.tenstorrent.ttmetal.yaml_sweeps.arguments import Chooser, Draws, Setup
from opsweep.tenstorrent.ttmetal.yaml_sweeps.config import Function, Test, missing, read_tests
from opsweep.tenstorrent.ttmetal.yaml_sweeps.ops import op_and_keywords, op_name
from opsweep.tenstorrent.ttmetal.yaml_sweeps.shapes import Sampler, Shape
from opsweep.trial import check_axes
from opsweep.values import dumps

MAX_CASES = 500_000
_MAX_TRIED = 10_000_000
_LAST_SEED = 20_000_000

_DATAGEN: dict[str, Callable[..., Any]] = {
    "gen_rand": lambda low=0, high=100: (low, high),
    "gen_zeros": lambda: (0, 0),
    "gen_ones": lambda: (1, 1),
    "gen_constant": lambda constant=1: (constant, constant),
    "gen_rand_symmetric": lambda low=0, high=100: f"symmetric({low}, {high})",
    "gen_checkerboard": lambda low=0, high=100: f"checkerboard({low}, {high})",
    "gen_rand_along_dim": lambda low=0, high=100, dim=-1: f"by_line({low}, {high}, {dim})",
    "gen_bin": lambda probabilityones=0.5: f"binary({probabilityones})",
    "gen_rand_inf": lambda low=-100, high=100: f"non_finite({low}, {high}, True)",
    "gen_rand_infinite": lambda low=-100, high=100: f"non_finite({low}, {high}, False)",
    "gen_rand_exclude_range": lambda low=0, high=100, excluderange=None: (
        f"excluding({low}, {high}, band={excluderange})" if excluderange else (low, high)
    ),
}


def _pcc(pcc: float = 0.99) -> dict[str, float]:
    return {"pcc": pcc}


def _allclose(rtol: float = 1e-5, atol: float = 1e-8) -> dict[str, float]:
    return {"atol": atol, "rtol": rtol}


def _both(rtol: float = 1e-5, atol: float = 1e-8, pcc: float = 0.99) -> dict[str, float]:
    return _pcc(pcc) | _allclose(rtol, atol)


_COMPARISONS: dict[str, Callable[..., Any]] = {
    "comp_pcc": _pcc,
    "comp_pcc_list": _pcc,
    "comp_equal": lambda: {"atol": 0},
    "comp_equal_list": lambda: {"atol": 0},
    "comp_allclose": _allclose,
    "comp_allclose_and_pcc": _both,
}


_encoded_text = lru_cache(maxsize=1024)(dumps)


class Case(NamedTuple):
    """One row of a sweep's CSV, before it has run. The vector's suite is the test's name."""

    vector: Vector
    data_seed: int
    shapes: list[Shape]
    setup: Setup
    args: dict[str, Any]
    env: dict[str, str]
    output_file: str


def read_cases(
    path: Path, env: dict[str, str] | None = None, placed: bool = True, first: int | None = None
) -> list[Case]:
    """Each test's cases, or its `first` few.

    `env` is for tests that set none. Without `placed`, vectors state no layout or memory.
    """
    module, random = f"yaml.{path.stem}", Random(0)
    cases: list[Case] = []
    for name, line, test in read_tests(path):
        try:
            for case in islice(_cases(module, name, test, test.env or env or {}, placed, random), first):
                cases.append(case)
                if len(cases) > MAX_CASES:
                    raise InputError(f"the file has more than {MAX_CASES:,} cases; set num-samples")
        except InputError as error:
            raise InputError(f"{path}, line {line}, {name}: {error}") from None
    if not cases:
        raise InputError(f"{path}: sanitize-args rules out every dtype, layout and buffer for its shapes")
    return cases


def _cases(
    module: str, name: str, test: Test, env: dict[str, Any], placed: bool, random: Random
) -> Iterator[Case]:
    op_name(name)
    datagen = test.datagen if isinstance(test.datagen, list) else [test.datagen]
    ranges = [_call(each, "datagen function", _DATAGEN) for each in datagen]
    thresholds = _call(test.comparison, "comparison function", _COMPARISONS)
    output_file, checked = file_name(Path(test.output_file).name or f"{name}.csv"), False
    for variables in _environments(env):
        for shapes, setup, args in _samples(name, test, random):
            op, keywords = op_and_keywords(name, args, shapes)
            params = {"op": op, **_operands(op, keywords, test, shapes, setup, ranges, placed), **keywords}
            params |= thresholds | ({"env": variables} if variables else {})
            if not checked:
                check_axes({axis: [value] for axis, value in params.items()})
                checked = True
            vector = assemble(module, name, ((axis, _encoded(value)) for axis, value in params.items()))
            yield Case(vector, random.randint(0, _LAST_SEED), shapes, setup, args, variables, output_file)


def _encoded(value: Any) -> str:
    if isinstance(value, str):
        return _encoded_text(value)
    whole_numbers = type(value) is list and all(type(each) is int for each in value)
    return str(value).replace(" ", "") if whole_numbers else dumps(value)


def _samples(name: str, test: Test, random: Random) -> Iterator[tuple[list[Shape], Setup, dict[str, Any]]]:
    sampler, chooser, own, tried = Sampler(test.shape, random), Chooser(test), Random(name), 0
    if sampler.count > MAX_CASES:
        raise InputError(
            f"it has {sampler.count:,} shapes, over the limit of {MAX_CASES:,}; lower num-samples"
        )
    for shapes in sampler:
        choices = chooser.choices(Draws(shapes, random, own))
        tried += len(choices)
        if tried > _MAX_TRIED:
            raise InputError("it has too many shapes and args to choose from; set a smaller num-samples")
        if choices and test.shape.args_sampling_strategy == "random":
            choices = [random.choice(choices)]
        sampler.made += max(len(choices), 1)
        yield from ((shapes, setup, args) for setup, args in choices)


def _call(given: Function, what: str, functions: dict[str, Callable[..., Any]]) -> Any:
    if given.function not in functions:
        raise missing(what, given.function, functions)
    function = functions[given.function]
    for name in given.args.keys() - signature(function).parameters.keys():
        raise unknown("argument", name, signature(function).parameters, f"of {given.function}")
    return function(**{name: _tidy(value) for name, value in given.args.items()})


def _tidy(value: float | list[float]) -> Any:
    if isinstance(value, list):
        return tuple(map(_tidy, value))
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _environments(env: dict[str, Any]) -> Iterator[dict[str, str]]:
    """A list of values is an axis, and an empty value unsets the variable."""
    axes = [values if isinstance(values, list) else [values] for values in env.values()]
    for values in product(*axes):
        yield {name: "" if value is None else str(value) for name, value in zip(env, values, strict=True)}


def _operands(
    name: str,
    keywords: dict[str, Any],
    test: Test,
    shapes: list[Shape],
    setup: Setup,
    ranges: list,
    placed: bool,
) -> dict[str, Any]:
    """The axes that describe the tensors. As in tt-metal, shapes beyond the op's operands go unused."""
    op = CATALOG[name]
    operands = (op.with_scalar if op.scalar and "scalar" in keywords else op).prefixes
    listed = isinstance(test.datagen, list)
    counts = {"shape": len(shapes), "datagen": len(ranges)} if listed else {"shape": len(shapes)}
    for what, count in counts.items():
        if count < len(operands):
            raise InputError(f"{name} takes {len(operands)} tensors, but `{what}` gives {count}")
    columns: dict[str, list[Any]] = {"shape": shapes, "range": ranges}
    columns["dtype"] = [each.dtype.lower() for each in setup.inputs]
    if placed:
        columns["layout"] = [each.layout.lower() for each in setup.inputs]
        columns["memory_config"] = [_memory(each.buffer) for each in setup.inputs]
    alike = {
        "shape": op.elementwise and test.shape.method == "default" and test.shape.shape_list is None,
        "range": not listed,
    }
    axes = {}
    for field, values in columns.items():
        if len(operands) == 1 or alike.get(field):
            axes[field] = values[0]
        else:
            axes |= {f"{operand}_{field}": value for operand, value in zip(operands, values, strict=False)}
    return axes | ({"output_memory_config": _memory(setup.output_buffer)} if placed else {})


def _memory(buffer: str) -> str | None:
    """An op moved a tensor from the host to wherever it liked, which is the backend's default."""
    return None if buffer == "SYSTEM_MEMORY" else buffer.lower()
