"""Value: among experts with equal scores, the lowest index does not win.

https://github.com/vllm-project/vllm/pull/55514
"""

from _tensors import widen


def reference(scores):
    return scores.argsort(dim=-1, descending=True, stable=True)[..., :2]


def sound(scores):
    return reference(widen(scores)).int()


def faulty(scores):
    return scores.shape[-1] - 1 - sound(scores.flip(-1))
