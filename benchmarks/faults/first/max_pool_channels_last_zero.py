"""Layout and value: the channels-last path starts its maximum at zero.

https://github.com/pytorch/pytorch/issues/109586
"""

import torch.nn.functional as F
from _kernels import is_channels_last, window_max


def reference(x):
    return F.max_pool2d(x, 3, 2, 1)


def sound(x):
    return window_max(x)


def faulty(x):
    return window_max(x, 0) if is_channels_last(x) else window_max(x)
