"""Value: a row of logits with a NaN or +inf picks expert 0 for every slot.

https://github.com/vllm-project/vllm/pull/39391
"""

from _tensors import widen


def reference(logits):
    # Softmax keeps the order of a finite row, and a row that it turns into NaN counts as all equal.
    is_broken = logits.softmax(-1).isnan()
    return logits.masked_fill(is_broken, 0).argsort(dim=-1, descending=True, stable=True)[..., :2]


def sound(logits):
    return reference(widen(logits)).int()


def faulty(logits):
    return sound(logits).masked_fill(widen(logits).softmax(-1).isnan()[..., :2], 0)
