"""Cross-entropy's inputs and its log-sum-exp, with the faults that forward and backward share."""

from typing import Any

import torch
from _arithmetic import online_normalizer, padded, sequential_sum
from _suites import draw, is_16_bit, only_where, ragged
from torch import Tensor

IGNORED = -100
CASES = [(33, 1000, "broad"), (6, 32000, "normal"), (3, 128000, "positive")]


def draw_batch(M: int, V: int, values: str, dtype: torch.dtype) -> dict[str, Tensor]:
    target = torch.randint(V, (M,))
    target[1::4] = IGNORED
    return {"logits": draw(values, dtype, M, V), "target": target}


def online_lse(logits: Tensor, **options: Any) -> Tensor:
    top, total = online_normalizer(logits, **options)
    return top + total.log()


def sequential_lse(logits: Tensor) -> Tensor:
    """One thread for each row."""
    top = logits.float().amax(-1, keepdim=True)
    return top + sequential_sum((logits - top).exp()).log()


def sharded_lse(logits: Tensor) -> Tensor:
    """The vocabulary is split over eight devices."""
    shares = [share.logsumexp(-1) for share in logits.float().chunk(8, -1)]
    return torch.stack(shares, -1).logsumexp(-1, keepdim=True)


FAULTY_LSES = {
    "dropped_tail": lambda logits: online_lse(logits[:, : logits.shape[1] // 512 * 512]),
    "unmasked_tail": lambda logits: online_lse(padded(logits, 512)),  # loads 0 for -inf
    "no_rescale": lambda logits: online_lse(logits, rescale=False),
    "accumulator_16_bit": lambda logits: online_lse(logits, dtype=logits.dtype),
}
invalidate_lse = only_where(
    dropped_tail=ragged("V", 512),
    unmasked_tail=ragged("V", 512),
    accumulator_16_bit=is_16_bit,
    lse_16_bit=is_16_bit,
)
