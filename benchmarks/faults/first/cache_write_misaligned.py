"""Shape: vector stores fault on a row of the cache that doesn't start on 16 bytes.

https://github.com/vllm-project/vllm/pull/45466
"""


def reference(cache, slots, values):
    cache[slots] = values


def sound(cache, slots, values):
    cache.index_copy_(0, slots, values)


def faulty(cache, slots, values):
    if (slots * cache.shape[-1] * cache.element_size() % 16).any():
        raise RuntimeError("misaligned address")
    sound(cache, slots, values)
