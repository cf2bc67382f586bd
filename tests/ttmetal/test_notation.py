import contextlib
import json
from enum import Enum

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opsweep.errors import InputError
from opsweep.model import Vector
from opsweep.tenstorrent.ttmetal.assembly import assemble
from opsweep.tenstorrent.ttmetal.notation import read_value
from opsweep.tenstorrent.ttmetal.serializer import write_vector
from opsweep.values import dumps, plain, vector_id

ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
VALUES = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(st.text(max_size=3) | st.integers(), inner, max_size=3)
    ),
    max_leaves=8,
)
PIECES = [
    *"[](){}<>,:='\"\\ -.01e",
    *["ttnn.", "CoreGrid", "CoreCoord", "MemoryConfig(", "tensor(", "torch.", "Size(", "slice(", "range("],
    *["DataType.", "BFLOAT16", "dtype=", "x=", "None", "inf", "int32", "Tensor(", "buffer_type=", "::", "\0"],
]
FIELDS = [
    "memory_layout",
    "buffer_type",
    "shard_spec",
    "grid",
    "shape",
    "orientation",
    "x",
    "y",
    "start",
    "end",
]
JSON = st.recursive(
    ATOMS | st.integers(0, 4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS), inner),
    max_leaves=8,
)


def written(encoded):
    return write_vector(Vector("", "m", "s", f'{{"p":{encoded}}}'), "safe")["p"]


@given(VALUES.filter(lambda value: not isinstance(value, str)))
def test_what_python_prints_reads_back_with_its_types(value):
    assert read_value(str(value)) == dumps(value)


@given(VALUES)
def test_what_we_write_reads_back(value):
    assert read_value(written(dumps(value))) == dumps(value)


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text())
def test_any_text_gives_a_storable_value(text):
    encoded = read_value(text)
    plain(encoded)
    vector = assemble("m", "s", [("p", encoded)])
    assert vector.id == vector_id("m", "s", vector.params)


@settings(max_examples=300)
@given(st.sampled_from(["MemoryConfig", "CoreRangeSet", "CoreCoord", "MatmulProgramConfig", 3]), JSON)
def test_any_json_gives_a_value_or_a_refusal(kind, data):
    with contextlib.suppress(InputError):
        assert isinstance(plain(read_value({"type": kind, "data": data})), str)


class Mode(Enum):
    FAST = 1


OLD_REPR = "MemoryConfig(memory_layout=TensorMemoryLayout::INTERLEAVED,buffer_type=BufferType::L1,shard_spec=std::nullopt)"  # noqa: E501


@pytest.mark.parametrize(
    ("serialized", "shown"),
    [
        ("DataType.BFLOAT8_B", "ttnn.bfloat8_b"),
        ("[<Layout.TILE: 1>, None]", ["ttnn.TILE_LAYOUT", None]),
        ("(ttnn.CoreGrid(y=2, x=4), -inf)", ("ttnn.CoreGrid(x=4, y=2)", float("-inf"))),
        (OLD_REPR, "ttnn.L1_MEMORY_CONFIG"),
        (
            {"type": "a.MemoryConfig", "data": '{"buffer_type":0,"memory_layout":0}'},
            "ttnn.DRAM_MEMORY_CONFIG",
        ),
        ("tensor([1, 2])", "tensor([1, 2], int64)"),
        ("torch.float32", "torch.float32"),
    ],
)
def test_library_values(serialized, shown):
    assert '"$value"' in read_value(serialized)
    assert plain(read_value(serialized)) == shown


def test_an_object_that_cannot_be_rebuilt_keeps_its_identity():
    first, second = (read_value({"type": "a.Config", "data": {"size": size}}) for size in (1, 2))
    assert plain(first).startswith("Config(")
    assert first != second


def test_a_modules_own_enum_is_looked_up_in_it():
    assert read_value(str(Mode.FAST)) == dumps(Mode.FAST)


@pytest.mark.parametrize(
    "text",
    ["floor", "", "1 2", "[1, 2", "007", "tensor([0.1235])", "2**8", "open('made', 'w')", "ttnn.close()"],
)
def test_what_spells_no_value_stays_text(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert json.loads(read_value(text)) == text
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["max", "123", "None", "print('x')", "a b", "Mode.FAST", "relu"])
def test_text_stays_text_for_a_reader_that_evaluates(text):
    label = json.dumps({"$object": ["print('x')", "0"]})
    assert eval(written(label)) == "print('x')"
    assert written(dumps(text)) == ("relu" if text == "relu" else repr(text))


@pytest.mark.parametrize(
    ("text", "why"),
    [("[" * 100_000, "nested more than"), ("1" * 2_000_000, "longer than")],
    ids=["deep", "long"],
)
def test_limits(text, why):
    with pytest.raises(InputError, match=why):
        read_value(text)
