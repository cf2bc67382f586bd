"""What several kernels share."""

import torch
import torch.nn.functional as F


def memory(x, count=None):
    """What a pointer to the first element sees, whatever the strides are."""
    room = x.untyped_storage().nbytes() // x.element_size() - x.storage_offset()
    count = x.numel() if count is None else count
    return F.pad(x.as_strided([min(count, room)], [1]), (0, max(count - room, 0)))


def padded(x, block, value=0.0):
    """In float32, with its rows filled up to whole blocks."""
    return F.pad(x.float(), (0, -x.shape[-1] % block), value=value)


def blocked_matmul(a, b, block=256):
    total = a[..., :block].float() @ b[..., :block, :].float()
    for at in range(block, a.shape[-1], block):
        total = total + a[..., at : at + block].float() @ b[..., at : at + block, :].float()
    return total


def normalized(x, dims, eps=1e-5):
    centred = x.float() - x.float().mean(dims, keepdim=True)
    return centred * (centred.square().mean(dims, keepdim=True) + eps).rsqrt()


def rms(x, eps):
    return x.float() * (x.float().square().mean(-1, keepdim=True) + eps).rsqrt()


def online_attention(q, k, v, change=lambda scores: scores, block=128):
    """FlashAttention's recurrence. The weights meet the values in the inputs' dtype."""
    top = torch.full((*q.shape[:-1], 1), -torch.inf)
    total, out = torch.zeros_like(top), torch.zeros(*q.shape[:-1], v.shape[-1])
    for at in range(0, k.shape[-2], block):
        scores = change(q.float() @ k[..., at : at + block, :].float().mT * q.shape[-1] ** -0.5)
        new_top = top.maximum(scores.amax(-1, keepdim=True))
        weights, kept = (scores - new_top).exp(), (top - new_top).exp()
        total = total * kept + weights.sum(-1, keepdim=True)
        out = out * kept + weights.to(v.dtype).float() @ v[..., at : at + block, :].float()
        top = new_top
    return (out / total).to(q.dtype)


def window_max(x, start=-torch.inf):
    """Over windows of 3 by 3, two apart, with one element of padding."""
    windows = F.pad(x.float(), (1, 1, 1, 1), value=-torch.inf).unfold(-2, 3, 2).unfold(-2, 3, 2)
    return windows.amax((-2, -1)).clamp(min=start).to(x.dtype)


def is_channels_last(x):
    return x.ndim == 4 and not x.is_contiguous() and x.is_contiguous(memory_format=torch.channels_last)


def token_losses(logits, target):
    wide = logits.float()
    top = wide.amax(-1, keepdim=True)
    picked = wide.gather(-1, target.clamp(min=0)[..., None])
    return ((wide - top).exp().sum(-1, keepdim=True).log() - (picked - top))[..., 0]
