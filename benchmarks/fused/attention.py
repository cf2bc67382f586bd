"""Attention of L queries in H heads over S keys in G heads, with D features."""

from functools import partial

import torch
from _arithmetic import in_float32, padded, tf32
from _attention import builtin, eager, flash
from _suites import DTYPES, draw, is_16_bit, is_float32, only_where, ragged, suites


def inputs(H, G, L, S, D, values, dtype):
    q, k, v = (draw(values, dtype, heads, length, D) for heads, length in [(H, L), (G, S), (G, S)])
    return {"q": q, "k": k, "v": v}


def reference(q, k, v, causal):
    return builtin(q, k, v, causal)


def fused(q, k, v, causal, **options):
    return flash(q, k, v, causal, **options)[0].to(q.dtype)


def split_keys(q, k, v, causal):
    """Flash-Decoding: shares of the keys, joined by their log-sum-exps. Prefill takes the usual kernel."""
    if causal:
        return fused(q, k, v, causal)
    parts = [flash(q, *share, causal) for share in zip(k.chunk(4, 1), v.chunk(4, 1), strict=True)]
    outs, lses = map(torch.stack, zip(*parts, strict=True))
    return (outs * lses.softmax(0)).sum(0).to(q.dtype)


def on_keys(change):
    return lambda q, k, v, causal: fused(q, change(k), change(v), causal)


SOUND = {
    "torch": builtin,
    "float32": lambda q, k, v, causal: in_float32(eager, q, k, v, causal=causal),
    "flash": fused,
    "split_keys": split_keys,
    "hugging_face": eager,
}
FAULTY = {
    "dropped_tail": on_keys(lambda x: x[:, : x.shape[1] // 64 * 64]),
    "unmasked_tail": on_keys(lambda x: padded(x.mT, 64).mT),  # keys loaded as zeros still get weight
    "wrong_head_group": on_keys(lambda x: x.repeat(2, 1, 1)),  # head % G, for head // 2
    "mask_off_by_one": partial(fused, diagonal=1),
    "no_rescale": partial(fused, rescale=False),
    "scale_2_percent": partial(fused, gain=1.02),
    "scale_10_percent": partial(fused, gain=0.9),
    "accumulator_16_bit": lambda q, k, v, causal: fused(q, k, v, causal, accumulator=q.dtype),
    "tf32": lambda q, k, v, causal: fused(tf32(q), tf32(k), tf32(v), causal),
}
CASES = [
    (4, 2, 256, 256, 64, True, "normal"),
    (4, 2, 150, 150, 80, True, "broad"),
    (4, 2, 33, 1000, 128, False, "positive"),
    (2, 1, 1, 32000, 32, False, "normal"),
]
parameters = suites({"H,G,L,S,D,causal,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = only_where(
    dropped_tail=ragged("S", 64),
    unmasked_tail=lambda vector: vector["S"] % 64 != 0 and not vector["causal"],
    wrong_head_group=lambda vector: vector["G"] > 1,
    mask_off_by_one=lambda vector: vector["causal"],
    accumulator_16_bit=is_16_bit,
    tf32=is_float32,
)


def kernel(q, k, v, causal, variant):
    return (SOUND | FAULTY)[variant](q, k, v, causal)
