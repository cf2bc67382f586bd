"""State: the position is left out of the key and is not set again, so it stays the first call's.

https://github.com/tenstorrent/tt-metal/pull/44404
"""

positions = {}


def reference(cache, token, position=0):
    updated = cache.clone()
    updated[..., position, :] = token[..., 0, :]
    return updated


def sound(cache, token, position=0):
    return reference(cache, token, position)


def faulty(cache, token, position=0):
    return sound(cache, token, positions.setdefault((cache.dtype, cache.shape, token.shape), position))
