"""What `opsweep new` finds out by trying a reference."""

import math

import pytest
import torch
import torch.nn.functional as F

from opsweep.scaffold.findings import find_draft


def gated(gate, up):
    return F.silu(gate) * up


def rms_norm(x, weight, eps=1e-6):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight


def linear(x, weight, bias=None):
    return F.linear(x, weight, bias)


def grouped_attention(q, k, v):
    (_, heads, queries, _), keys = q.shape, k.shape[2]
    k, v = (each.repeat_interleave(heads // k.shape[1], 1) for each in (k, v))
    seen = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
    return (q @ k.mT).masked_fill(~seen, -math.inf).softmax(-1) @ v


def rope(x, cos, sin):
    left, right = x.chunk(2, -1)
    return torch.cat([left * cos - right * sin, right * cos + left * sin], -1)


def cross_entropy(logits, target):
    return F.cross_entropy(logits, target)


def gather(x, dim, index):
    return x.gather(dim, index)


def masked_softmax(x, mask):
    return x.masked_fill(mask, -math.inf).softmax(-1)


def ragged_sum(x, lengths):
    return x.where(torch.arange(x.shape[-1]) < lengths[..., None], 0).sum(-1)


def in_groups(x):
    return x.view(-1, 128).amax(-1)


def step(p, v):
    return p / (v.sqrt() + 1e-8)


def logarithm(x):
    return x.log()


def exclusive_or(a, b):
    return a ^ b


def store(cache, slots, rows):
    cache[slots] = rows


def matrix_only(x, weight, eps=1e-6):
    _, _ = x.shape
    return rms_norm(x, weight, eps)


def draft_of(reference, kernel=None):
    functions = {"kernel": kernel or reference, "reference": reference}
    return find_draft(None, functions, "torch")


@pytest.mark.parametrize(
    ("reference", "shapes", "others"),
    [
        (gated, "..., ...", {}),
        (rms_norm, "... N, N", {"mixed": ["weight"]}),
        (linear, "... K, N K, N", {}),
        (grouped_attention, "B G*H S D, B H S+P D, B H S+P D", {}),
        (rope, "... M 2*N, M N, M N", {}),
        (cross_entropy, "M N, M", {"values": {"target": "index N or -100"}, "empty": False}),
        (gather, "... K, ... N", {"values": {"index": "index K"}}),
        (masked_softmax, "... N, ... N", {"values": {"mask": "mask with a False"}}),
        (ragged_sum, "... N, ...", {"values": {"lengths": "length N or 0"}}),
        (in_groups, "... N", {"sizes": {"N": range(128, 2**17, 128)}}),
        (step, "..., ...", {"values": {"v": (0, math.inf)}}),
        (logarithm, "...", {"values": None}),
        (exclusive_or, "..., ...", {"dtypes": ["int32", "int64", "uint8"]}),
        (store, "N+M K, N, N K", {"values": {"slots": "distinct N+M"}}),
    ],
)
def test_the_operands_of_a_reference(reference, shapes, others):
    draft = draft_of(reference)
    assert ", ".join(draft.keywords["shapes"].values()) == shapes
    assert {name: draft.keywords.get(name) for name in others} == others
    assert draft.mutates == (["cache"] if reference is store else [])
    assert "skip" not in draft.keywords and not draft.notes


def test_only_what_the_references_own_steps_cannot_hold_is_extreme():
    draft = draft_of(rms_norm)
    assert {"huge", "largest", "infinite"} <= set(draft.keywords["extremes"])
    assert not {"large", "billions", "minute", "zeros", "nan"} & set(draft.keywords["extremes"])
    assert draft.axes == {"eps": [1e-6, 1e-5, 0.01]}
    assert "huge" not in find_draft("hypot", {}, "torch").keywords.get("extremes", [])


def test_a_catalog_norm_gets_float32_weights_if_the_kernel_takes_them():
    def strict(x, weight):
        assert x.dtype == weight.dtype
        return rms_norm(x, weight)

    assert find_draft("rms_norm", {"kernel": rms_norm}, "torch").keywords["mixed"] == ["b"]
    assert "mixed" not in find_draft("rms_norm", {"kernel": strict}, "torch").keywords


def test_a_kernel_of_one_rank_gets_that_rank_and_a_note():
    draft = draft_of(rms_norm, matrix_only)
    assert draft.keywords["shapes"] == {"x": "M N", "weight": "N"}
    assert "raised on other ranks" in draft.notes[0]


def test_a_reference_that_accepts_nothing_tried_gets_inputs_to_edit(project):
    project.write("odd.py", "def f(x):\n    return x.view(7, 11) + 1\n")
    made = project("new", "mine", "--kernel", "odd:f", "--reference", "odd:f")
    file = project.root / made.stdout.strip()
    assert "`inputs` is a guess; it raised RuntimeError: shape '[7, 11]' is invalid" in made.stderr
    file.write_text(file.read_text().replace("[M, N]", "[7, 11]"))
    project("run", "--sample", "5")
