"""The values to try for an op's keyword, from its name and its default."""

import re
from typing import Any, Literal, get_args, get_origin

_BY_NAME: dict[str, list[Any]] = {
    "dim|axis|dim1": [-1, 0, 1, -2],
    "dim0": [-2, 0, 1],
    "dims|axes": [(-1,), (0,), (0, -1)],
    "diagonal|offset": [0, 1, -1, 5, -33, 40],
    "shifts?": [1, -1, 33, 0],
    "k|top_?k": [4, 1, 2, 8, 17, 33],
    "(.*_)?eps(ilon)?": [1e-5, 1e-6, 0.01],
    "exponent|power": [2.0, 3.0, 0.5, -1.0, 0.0],
    "correction|ddof": [0, 1],
    "reduction": ["mean", "sum", "none"],
    "approximate": ["none", "tanh"],
    "round(ing)?_mode": [None, "floor", "trunc"],
    "(.*_)?window(_size)?": [16, 1, 5, 40],
    "(logit_)?soft_?cap|cap": [30.0, 2.0],
    "(sm_|softmax_)?scale|temperature|alpha|beta|lr|(negative_)?slope": [0.5, 2.0],
    "(label_)?smoothing|weight_decay|momentum": [0.1, 0.0],
    "beta[12]": [0.9, 0.5],
    "theta|base": [10000.0, 500.0],
    "(is_)?causal|keepdims?|descending|largest": [False, True],
    "(num_|n_)?(groups|heads)|group_size|block_size|kernel_size|stride|step|repeats": [2, 1, 4, 3],
    "ignore_index": [-100],
}
_LEFT_ALONE = re.compile("training|.*dropout.*|p_drop|seed|inplace|ignore_index|padding_idx|stable|sorted")
_MAY_BE_TENSORS = ("scale", "alpha", "beta", "offset", "shift", "shifts", "exponent", "power", "slope")


def _named(name: str) -> list[Any]:
    return next((values for words, values in _BY_NAME.items() if re.fullmatch(words, name)), [])


def keyword_values(name: str, default: Any, annotation: Any = None) -> list[Any]:
    """The default first. Some of the others may make no sense for the op, or for a shape."""
    if _LEFT_ALONE.fullmatch(name):
        others = []
    elif get_origin(annotation) is Literal:
        others = list(get_args(annotation))
    elif isinstance(default, bool):
        others = [not default]
    elif named := _named(name):
        others = [each for each in named if default is None or each is None or _alike(each, default)]
    elif isinstance(default, float):
        others = [default / 2, default * 1.5] if default else [0.25]
    elif isinstance(default, int):
        others = [default + 1, default * 2]
    else:
        others = []
    return list(dict.fromkeys([default, *others]))


def _alike(value: Any, default: Any) -> bool:
    return type(value) is type(default) or (type(value) is int and type(default) is float)


def required_number(name: str, annotation: Any) -> Any:
    """A first value for a parameter that has no default. None if it is more likely a tensor."""
    stated = getattr(annotation, "__name__", annotation)
    by_type = {"int": 2, "float": 0.5, "bool": False}.get(stated) if isinstance(stated, str) else None
    named = _named(name)
    if by_type is not None:
        return next((each for each in named if type(each) is type(by_type)), by_type)
    return named[0] if named and name not in _MAY_BE_TENSORS and "Tensor" not in str(stated) else None
