"""Ops whose outputs depend on many elements or on their places: reductions, norms, products, movement."""

from opsweep.comparison import EXACT, ROUNDED
from opsweep.ops.op import CHAINED, STEPWISE, Op, Shape, family

ALONG = {"dim": -1}
REDUCE = {"dim": -1, "keepdim": True}
SPREAD = {**REDUCE, "correction": 0}
SMALL = (-1, 1)
LOGITS = (-5, 5)
_PEAK = "a.abs().amax(-1, True) / (a.var(-1, False, True) + epsilon).sqrt()"


def _product(shape: Shape, _second: Shape | None) -> tuple[Shape, ...]:
    return shape, (*shape[:-2], *shape[:-3:-1])


def _linear(shape: Shape, second: Shape | None) -> tuple[Shape, ...]:
    return shape, shape[-1:] * 2, (second or shape)[-1:]


def _addmm(shape: Shape, _second: Shape | None) -> tuple[Shape, ...]:
    return shape, shape, shape[-1:] * 2


def _affine(shape: Shape, _second: Shape | None) -> tuple[Shape, ...]:
    return shape, shape[-1:], shape[-1:]


def _gated(name: str, activation: str, noise: str) -> Op:
    value, gate = "a.chunk(2, dim)[0]", "a.chunk(2, dim)[1]"
    noise = f"{noise} * {value} * (1 + {gate}.abs())"
    return Op(name, f"{value} * {activation}({gate})", LOGITS, ALONG, budget=STEPWISE, noise=noise)


def _moves(name: str, source: str, **keywords: object) -> Op:
    return Op(name, source, keywords=keywords, budget=EXACT, takes="any")


def _normalized(name: str, dims: str) -> Op:
    spread = f"a.std({dims}, correction=0, keepdim=True)"
    noise = f"2 * eps * a.abs().mean({dims}, keepdim=True) / {spread}"
    return Op(name, f"(a - a.mean({dims}, keepdim=True)) / {spread}", budget=CHAINED, noise=noise)


REDUCTIONS = family(
    "reduction",
    Op(
        "sum",
        "torch.sum(a, dim, keepdim)",
        keywords=REDUCE,
        noise="2 * acc * a.abs().sum(dim, keepdim)",
        takes="any",
        gives="total",
    ),
    Op("mean", "torch.mean(a, dim, keepdim)", keywords=REDUCE, noise="2 * acc * a.abs().mean(dim, keepdim)"),
    Op(
        "max",
        "torch.amax(a, () if dim is None else dim, keepdim)",
        keywords=REDUCE,
        budget=EXACT,
        takes="any",
    ),
    Op(
        "min",
        "torch.amin(a, () if dim is None else dim, keepdim)",
        keywords=REDUCE,
        budget=EXACT,
        takes="any",
    ),
    Op("argmax", "torch.argmax(a, dim, keepdim)", keywords=REDUCE, budget=EXACT, takes="any", gives="index"),
    Op("argmin", "torch.argmin(a, dim, keepdim)", keywords=REDUCE, budget=EXACT, takes="any", gives="index"),
    Op("prod", "torch.prod(a, dim, keepdim)", (0.9, 1.1), REDUCE, noise="eps * y * a.shape[dim] ** 0.5"),
    Op("var", "torch.var(a, dim, correction=correction, keepdim=keepdim)", keywords=SPREAD, budget=CHAINED),
    Op("std", "torch.std(a, dim, correction=correction, keepdim=keepdim)", keywords=SPREAD, budget=CHAINED),
    Op("logsumexp", "torch.logsumexp(a, dim, keepdim)", LOGITS, REDUCE, noise="4 * eps"),
    Op(
        "cumsum",
        "torch.cumsum(a, dim)",
        keywords=ALONG,
        noise="2 * acc * a.abs().cumsum(dim)",
        takes="any",
        gives="total",
    ),
    Op("cumprod", "torch.cumprod(a, dim)", (0.9, 1.1), ALONG, noise="eps * y * a.shape[dim] ** 0.5"),
    # Equal values leave the indices open, so these two give the values alone.
    Op(
        "topk",
        "torch.topk(a, k, dim, largest).values",
        keywords={"k": 1, **ALONG, "largest": True},
        budget=EXACT,
        takes="any",
    ),
    Op(
        "sort",
        "torch.sort(a, dim, descending).values",
        keywords={**ALONG, "descending": False},
        budget=EXACT,
        takes="any",
    ),
    Op("l1_loss", "F.l1_loss(a, b, reduction=reduction)", keywords={"reduction": "mean"}, budget=CHAINED),
    Op("mse_loss", "F.mse_loss(a, b, reduction=reduction)", (-10, 10), {"reduction": "mean"}, budget=CHAINED),
)

NORMS = family(
    "normalization",
    Op("softmax", "torch.softmax(a, dim)", LOGITS, ALONG, noise="acc * y * (8 + a.amax(dim, True) - a)"),
    Op("log_softmax", "torch.log_softmax(a, dim)", LOGITS, ALONG, noise="4 * eps"),
    Op(
        "layer_norm",
        "F.layer_norm(a, a.shape[-1:], b, c, epsilon)",
        {"a": (-100, 100), "b": (-2, 2), "c": SMALL},
        {"epsilon": 1e-5},
        noise=f"4 * acc * (c.abs() + b.abs() * {_PEAK})",
        shapes=_affine,
    ),
    Op(
        "rms_norm",
        "F.rms_norm(a, a.shape[-1:], b, epsilon)",
        {"a": (-100, 100), "b": (-2, 2)},
        {"epsilon": 1e-5},
        budget=CHAINED,
        shapes=_affine,
    ),
    Op(
        "layer_norm_plain",
        "F.layer_norm(a, a.shape[-1:], eps=epsilon)",
        keywords={"epsilon": 1e-5},
        noise=f"4 * acc * {_PEAK}",
    ),
    Op(
        "rms_norm_plain",
        "F.rms_norm(a, a.shape[-1:], eps=epsilon)",
        keywords={"epsilon": 1e-5},
        budget=CHAINED,
    ),
    _normalized("normalize_hw", "(-2, -1)"),
    _normalized("normalize_global", "None"),
    _gated("glu", "torch.sigmoid", "tiny"),
    _gated("reglu", "torch.relu", "tiny"),
    _gated("geglu", "F.gelu", "(4 * acc + tiny)"),
    _gated("swiglu", "F.silu", "tiny"),
)

PRODUCTS = family(
    "matmul",
    Op("matmul", "torch.matmul(a, b)", SMALL, noise="4 * acc * (a.abs() @ b.abs())", shapes=_product),
    Op(
        "linear",
        "F.linear(a, b.mT, c)",
        SMALL,
        noise="4 * acc * (a.abs() @ b.abs()) + eps * (y - c).abs()",
        shapes=_linear,
    ),
    Op(
        "addmm",
        "beta * a + alpha * (b @ c)",
        SMALL,
        {"alpha": 1.0, "beta": 1.0},
        noise="4 * acc * abs(alpha) * (b.abs() @ c.abs()) + eps * ((beta * a).abs() + (y - beta * a).abs())",
        shapes=_addmm,
    ),
    Op(
        "outer",
        "torch.outer(a.flatten(), b.flatten())",
        (-10, 10),
        budget=ROUNDED,
        shapes=lambda shape, _second: (shape, (32,)),
    ),
)

MOVEMENT = family(
    "movement",
    _moves("clone", "a.clone()"),
    _moves("transpose", "torch.transpose(a, dim0, dim1)", dim0=-2, dim1=-1),
    _moves("permute", "a.permute(dims or tuple(reversed(range(a.dim()))))", dims=None),
    _moves("reshape", "a.reshape(new_shape)", new_shape=(1, -1)),
    _moves("squeeze", "torch.squeeze(a, dim)", dim=0),
    _moves("unsqueeze", "torch.unsqueeze(a, dim)", dim=0),
    _moves("concat", "torch.cat([a, b], dim)", dim=-1),
    _moves("stack", "torch.stack([a, b], dim)", dim=0),
    _moves("split", "torch.split(a, split_size, dim)", split_size=32, dim=-1),
    _moves("chunk", "torch.chunk(a, chunks, dim)", chunks=2, dim=-1),
    _moves("slice", "a.movedim(dim, 0)[start:end:step].movedim(0, dim)", dim=-1, start=0, end=16, step=1),
    _moves("pad", "F.pad(a, padding, value=value)", padding=(0, 32), value=0),
    _moves("repeat", "torch.tile(a, repeats)", repeats=(2, 1)),
    _moves("repeat_interleave", "torch.repeat_interleave(a, repeats, dim)", repeats=2, dim=0),
    _moves("roll", "torch.roll(a, shifts, dim)", shifts=1, dim=-1),
    _moves("flip", "torch.flip(a, dims)", dims=(-1,)),
    _moves("tril", "torch.tril(a, diagonal)", diagonal=0),
    _moves("triu", "torch.triu(a, diagonal)", diagonal=0),
)

OPS = [*REDUCTIONS, *NORMS, *PRODUCTS, *MOVEMENT]
