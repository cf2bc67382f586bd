"""An R by R convolution with a bias and R // 2 of padding, from C channels of H by W to K channels."""

from functools import partial

import torch
import torch.nn.functional as F
from _arithmetic import in_float32, tf32, tiled_product, without_tail
from _suites import DTYPES, draw, is_16_bit, is_float32, only_where, ragged, suites


def inputs(C, K, H, W, R, values, dtype):
    weight = draw(values, dtype, K, C, R, R) / (R * C**0.5)
    return {"x": draw(values, dtype, 2, C, H, W), "weight": weight, "bias": draw("normal", dtype, K) / 4}


def reference(x, weight, bias, stride):
    return F.conv2d(x, weight, bias, stride, weight.shape[-1] // 2)


def zeros(x, pad):
    return F.pad(x, [pad] * 4)


def wrapped(x, pad):
    """Checks the flat offset and not the column, so a row's padding is its neighbours' ends."""
    return F.pad(F.pad(x, (0, 0, pad, pad)).flatten(2), (pad, pad)).unfold(
        2, x.shape[3] + 2 * pad, x.shape[3]
    )


def im2col(x, weight, bias, stride, pad=zeros, accumulator=torch.float32):
    R = weight.shape[-1]
    image = pad(x.float(), R // 2)
    out = tiled_product(weight.flatten(1), F.unfold(image, R, stride=stride), accumulator) + bias[:, None]
    return out.unflatten(2, ((image.shape[2] - R) // stride + 1, -1)).to(x.dtype)


def fft(x, weight, bias, stride):
    image = zeros(x, weight.shape[-1] // 2)
    size = image.shape[2:]
    spectrum = torch.einsum("nchw,kchw->nkhw", torch.fft.rfft2(image), torch.fft.rfft2(weight, size).conj())
    return (
        torch.fft.irfft2(spectrum, size)[..., : x.shape[2] : stride, : x.shape[3] : stride]
        + bias[:, None, None]
    )


SOUND = {
    "torch": reference,
    "im2col": im2col,
    "fft": lambda x, w, b, stride: in_float32(fft, x, w, b, stride=stride),
    # As torch does with cuDNN: the bias is a second kernel, so the output is rounded twice.
    "separate_bias": lambda x, w, b, stride: im2col(x, w, torch.zeros_like(b), stride) + b[:, None, None],
}
FAULTY = {
    "flipped_filter": lambda x, w, b, stride: im2col(x, w.flip(2, 3), b, stride),
    "replicated_pad": partial(im2col, pad=lambda x, pad: F.pad(x, [pad] * 4, "replicate")),
    "pad_off_by_one": partial(im2col, pad=lambda x, pad: F.pad(x, (pad - 1, pad + 1, pad, pad))),
    "wrapped_rows": partial(im2col, pad=wrapped),
    "dropped_tail": lambda x, w, b, stride: im2col(x, without_tail(w.flatten(1), 32).view_as(w), b, stride),
    "neighbours_bias": lambda x, w, b, stride: im2col(x, w, b.roll(1), stride),
    "accumulator_16_bit": lambda x, w, b, stride: im2col(x, w, b, stride, accumulator=x.dtype),
    "tf32": lambda x, w, b, stride: im2col(tf32(x), tf32(w), b, stride),
}
CASES = [(32, 16, 16, 16, 3, 1, "normal"), (3, 8, 37, 45, 7, 2, "positive"), (500, 8, 7, 7, 3, 1, "broad")]
parameters = suites({"C,K,H,W,R,stride,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = only_where(dropped_tail=ragged("C", 32), accumulator_16_bit=is_16_bit, tf32=is_float32)


def kernel(x, weight, bias, stride, variant):
    return (SOUND | FAULTY)[variant](x, weight, bias, stride)
