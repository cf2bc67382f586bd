"""Ops whose outputs depend on many elements or on their places: reductions, norms, products, movement."""

from collections.abc import Callable
from typing import Any

from opsweep.comparison import EXACT, ROUNDED
from opsweep.ops.deferred import F, torch
from opsweep.ops.op import CHAINED, STEPWISE, STORED, Op, family
from opsweep.ops.operand import A, B, C, Operand, anything, numbers

SMALL = (-1, 1)
LOGITS = A((-5, 5))
FACTORS = A((0.9, 1.1))
WEIGHT = B((-2, 2), shape=lambda a: a[-1:])
MATRICES = "... M N"
HALVES = "... 2*N"


def _moves(name: str, expression: Callable[..., Any], *more: Operand, shapes: str = "") -> Op:
    return Op(name, expression, anything(A, *more), EXACT, shapes=shapes)


REDUCTIONS = family(
    "reduction",
    Op("sum", lambda a, dim=-1, keepdim=True: torch.sum(a, dim, keepdim), numbers(A), gives="total"),
    Op("mean", lambda a, dim=-1, keepdim=True: torch.mean(a, dim, keepdim), [A]),
    Op(
        "max",
        lambda a, dim=-1, keepdim=True: torch.amax(a, () if dim is None else dim, keepdim),
        numbers(A),
        EXACT,
    ),
    Op(
        "min",
        lambda a, dim=-1, keepdim=True: torch.amin(a, () if dim is None else dim, keepdim),
        numbers(A),
        EXACT,
    ),
    Op(
        "argmax",
        lambda a, dim=-1, keepdim=True: torch.argmax(a, dim, keepdim),
        numbers(A),
        EXACT,
        gives="index",
    ),
    Op(
        "argmin",
        lambda a, dim=-1, keepdim=True: torch.argmin(a, dim, keepdim),
        numbers(A),
        EXACT,
        gives="index",
    ),
    Op("prod", lambda a, dim=-1, keepdim=True: torch.prod(a, dim, keepdim), [FACTORS], STORED),
    Op(
        "var",
        lambda a, dim=-1, keepdim=True, correction=0: torch.var(
            a, dim, correction=correction, keepdim=keepdim
        ),
        [A],
        CHAINED,
    ),
    Op(
        "std",
        lambda a, dim=-1, keepdim=True, correction=0: torch.std(
            a, dim, correction=correction, keepdim=keepdim
        ),
        [A],
        CHAINED,
    ),
    Op("logsumexp", lambda a, dim=-1, keepdim=True: torch.logsumexp(a, dim, keepdim), [LOGITS], STORED),
    Op("cumsum", lambda a, dim=-1: torch.cumsum(a, dim), numbers(A), gives="total"),
    Op("cumprod", lambda a, dim=-1: torch.cumprod(a, dim), [FACTORS], STORED),
    Op(
        "topk",
        lambda a, k=1, dim=-1, largest=True: torch.topk(a, k, dim, largest),
        numbers(A),
        EXACT,
        gives="ranking",
    ),
    Op(
        "sort",
        lambda a, dim=-1, descending=False: torch.sort(a, dim, descending),
        numbers(A),
        EXACT,
        gives="ranking",
    ),
    Op("l1_loss", lambda a, b, reduction="mean": F.l1_loss(a, b, reduction=reduction), [A, B], CHAINED),
    Op(
        "mse_loss",
        lambda a, b, reduction="mean": F.mse_loss(a, b, reduction=reduction),
        [A((-10, 10)), B((-10, 10))],
        STEPWISE,
    ),
)

NORMS = family(
    "normalization",
    Op("softmax", lambda a, dim=-1: torch.softmax(a, dim), [LOGITS]),
    Op("log_softmax", lambda a, dim=-1: torch.log_softmax(a, dim), [LOGITS], STORED),
    Op(
        "layer_norm",
        lambda a, b, c, epsilon=1e-5: F.layer_norm(a, a.shape[-1:], b, c, epsilon),
        [A, WEIGHT, C(SMALL, shape=lambda a, _b: a[-1:])],
        shapes="... N, N, N",
    ),
    Op(
        "rms_norm",
        lambda a, b, epsilon=1e-5: F.rms_norm(a, a.shape[-1:], b, epsilon),
        [A, WEIGHT],
        CHAINED,
        shapes="... N, N",
    ),
    Op("layer_norm_plain", lambda a, epsilon=1e-5: F.layer_norm(a, a.shape[-1:], eps=epsilon), [A]),
    Op("rms_norm_plain", lambda a, epsilon=1e-5: F.rms_norm(a, a.shape[-1:], eps=epsilon), [A], CHAINED),
    Op(
        "normalize_hw",
        lambda a: (a - a.mean((-2, -1), keepdim=True)) / a.std((-2, -1), correction=0, keepdim=True),
        [A],
        STORED,
        shapes=MATRICES,
    ),
    Op(
        "normalize_global",
        lambda a: (a - a.mean(None, keepdim=True)) / a.std(None, correction=0, keepdim=True),
        [A],
        STORED,
    ),
    Op(
        "glu",
        lambda a, dim=-1: a.chunk(2, dim)[0] * torch.sigmoid(a.chunk(2, dim)[1]),
        [LOGITS],
        STEPWISE,
        shapes=HALVES,
    ),
    Op(
        "reglu",
        lambda a, dim=-1: a.chunk(2, dim)[0] * torch.relu(a.chunk(2, dim)[1]),
        [LOGITS],
        STEPWISE,
        shapes=HALVES,
    ),
    Op(
        "geglu",
        lambda a, dim=-1: a.chunk(2, dim)[0] * F.gelu(a.chunk(2, dim)[1]),
        [LOGITS],
        STEPWISE,
        shapes=HALVES,
    ),
    Op(
        "swiglu",
        lambda a, dim=-1: a.chunk(2, dim)[0] * F.silu(a.chunk(2, dim)[1]),
        [LOGITS],
        STEPWISE,
        shapes=HALVES,
    ),
    gives="first",
)

PRODUCTS = family(
    "matmul",
    Op(
        "matmul",
        lambda a, b: torch.matmul(a, b),
        [A(SMALL), B(SMALL, shape=lambda a: (*a[:-2], *a[:-3:-1]))],
        shapes="... M K, ... K N",
    ),
    Op(
        "linear",
        lambda a, b, c: F.linear(a, b.mT, c),
        [A(SMALL), B(SMALL, shape=lambda a: a[-1:] * 2), C(SMALL, shape=lambda _a, b: b[-1:])],
        STORED,
        shapes="... M K, K N, N",
    ),
    Op(
        "addmm",
        lambda a, b, c, alpha=1.0, beta=1.0: beta * a + alpha * (b @ c),
        [A(SMALL), B(SMALL, shape=lambda a: a), C(SMALL, shape=lambda a, _b: a[-1:] * 2)],
        STORED,
        shapes="M N, M K, K N",
    ),
    Op(
        "outer",
        lambda a, b: torch.outer(a.flatten(), b.flatten()),
        [A((-10, 10)), B((-10, 10), shape=lambda _a: (32,))],
        ROUNDED,
        shapes="M, N",
    ),
)

MOVEMENT = family(
    "movement",
    _moves("clone", lambda a: a.clone()),
    _moves("transpose", lambda a, dim0=-2, dim1=-1: torch.transpose(a, dim0, dim1), shapes=MATRICES),
    _moves("permute", lambda a, dims=None: a.permute(dims or tuple(reversed(range(a.dim()))))),
    _moves("reshape", lambda a, new_shape=(1, -1): a.reshape(new_shape)),
    _moves("squeeze", lambda a, dim=0: torch.squeeze(a, dim)),
    _moves("unsqueeze", lambda a, dim=0: torch.unsqueeze(a, dim)),
    _moves("concat", lambda a, b, dim=-1: torch.cat([a, b], dim), B),
    _moves("stack", lambda a, b, dim=0: torch.stack([a, b], dim), B),
    _moves("split", lambda a, split_size=32, dim=-1: torch.split(a, split_size, dim)),
    _moves("chunk", lambda a, chunks=2, dim=-1: torch.chunk(a, chunks, dim)),
    _moves(
        "slice", lambda a, dim=-1, start=0, end=16, step=1: a.movedim(dim, 0)[start:end:step].movedim(0, dim)
    ),
    _moves("pad", lambda a, padding=(0, 32), value=0: F.pad(a, padding, value=value)),
    _moves("repeat", lambda a, repeats=(2, 1): torch.tile(a, repeats)),
    _moves("repeat_interleave", lambda a, repeats=2, dim=0: torch.repeat_interleave(a, repeats, dim)),
    _moves("roll", lambda a, shifts=1, dim=-1: torch.roll(a, shifts, dim)),
    _moves("flip", lambda a, dims=(-1,): torch.flip(a, dims)),
    _moves("tril", lambda a, diagonal=0: torch.tril(a, diagonal), shapes=MATRICES),
    _moves("triu", lambda a, diagonal=0: torch.triu(a, diagonal), shapes=MATRICES),
)

OPS = [*REDUCTIONS, *NORMS, *PRODUCTS, *MOVEMENT]
