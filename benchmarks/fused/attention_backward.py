"""Attention's gradients for q, k and v, with two query heads for each of G key heads."""

from functools import partial

from _arithmetic import gradients, in_float32, rounded, tf32, tiled_product, without_tail
from _attention import builtin, eager, flash, masked, per_query_head
from _suites import DTYPES, draw, is_16_bit, is_float32, only_where, ragged, suites


def inputs(G, L, S, D, values, dtype):
    q, k, v = (draw(values, dtype, heads, length, D) for heads, length in [(2 * G, L), (G, S), (G, S)])
    return {"grad": draw("normal", dtype, 2 * G, L, D), "q": q, "k": k, "v": v}


def reference(grad, q, k, v, causal):
    return gradients(partial(eager, causal=causal), grad, q, k, v)


def fused(grad, q, k, v, causal, fault=None):
    """FlashAttention's backward: P from the log-sum-exp, delta from the stored output, 16-bit P and dS."""
    dtype, scale = q.dtype, q.shape[-1] ** -0.5
    out, lse = flash(q, k, v, causal)
    grad, q, k, v = grad.float(), q.float(), per_query_head(k.float(), q), per_query_head(v.float(), q)
    if fault == "lse_16_bit":
        lse = rounded(lse, dtype)
    p = (masked(q @ k.mT * scale, causal, -1 if fault == "mask_off_by_one" else 0) - lse).exp()
    if fault == "dropped_tail":
        p = without_tail(p, 64)
    delta = 0 if fault == "no_delta" else (grad * rounded(out, dtype)).sum(-1, keepdim=True)
    ds = rounded(p * (grad @ v.mT - delta), dtype)
    dq = tiled_product(ds, k, dtype if fault == "dq_atomics_16_bit" else ds.dtype) * scale
    dk = ds.mT @ q * {"dk_unscaled": 1, "dk_scale_5_percent": 1.05 * scale}.get(fault, scale)
    dk, dv = dk.unflatten(0, (-1, 2)), (rounded(p, dtype).mT @ grad).unflatten(0, (-1, 2))
    if fault == "group_overwritten":  # a group's heads store their gradients, where they should add them
        dk, dv = dk[:, 1:], dv[:, 1:]
    return dq.to(dtype), dk.sum(1).to(dtype), dv.sum(1).to(dtype)


SOUND = {
    "torch": lambda grad, q, k, v, causal: gradients(partial(builtin, causal=causal), grad, q, k, v),
    "float32": lambda grad, q, k, v, causal: in_float32(reference, grad, q, k, v, causal=causal),
    "flash": fused,
    "hugging_face": reference,  # autograd through the steps, in the inputs' dtype
}
FAULTS = ["no_delta", "dk_unscaled", "dk_scale_5_percent", "group_overwritten", "mask_off_by_one"]
FAULTS += ["dropped_tail", "lse_16_bit", "dq_atomics_16_bit"]
FAULTY = {fault: partial(fused, fault=fault) for fault in FAULTS}
FAULTY["tf32"] = lambda grad, q, k, v, causal: fused(*map(tf32, (grad, q, k, v)), causal)
CASES = [(2, 128, 128, 64, True, "positive"), (1, 150, 150, 80, True, "broad")]
CASES += [(1, 5, 8200, 32, False, "normal")]
parameters = suites({"G,L,S,D,causal,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = only_where(
    mask_off_by_one=lambda vector: vector["causal"],
    dropped_tail=ragged("S", 64),
    lse_16_bit=is_16_bit,
    dq_atomics_16_bit=is_16_bit,
    tf32=is_float32,
)


def kernel(grad, q, k, v, causal, variant):
    return (SOUND | FAULTY)[variant](grad, q, k, v, causal)
