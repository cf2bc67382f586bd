import enum
import json
import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opsweep.errors import InputError
from opsweep.values import Objects, Where, data_seed, dumps, loads, plain, vector_id
from opsweep.values.source import sources

hashable = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
values = st.recursive(
    hashable | st.just(...) | st.builds(slice, st.none(), st.integers()) | st.builds(range, st.integers()),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.lists(inner, max_size=4).map(tuple)
        | st.frozensets(st.integers(), max_size=3)
        | st.dictionaries(hashable | st.sampled_from(["$tuple", "$value"]), inner, max_size=3)
    ),
    max_leaves=12,
)


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


@dataclass
class Config:
    sizes: list
    mode: Mode


@given(values)
def test_a_value_keeps_its_type_and_its_text(value):
    text = dumps(value)
    again = loads(text)
    assert again == value and type(again) is type(value)
    assert dumps(again) == text
    json.loads(text, parse_constant=pytest.fail)


@given(values)
def test_source_rebuilds_the_value(value):
    written, needs = sources(dumps({"x": value}))
    assert not needs
    assert dumps(eval(written["x"])) == dumps(value)


def test_values_that_python_calls_equal_stay_apart():
    assert len({dumps(each) for each in [1, 1.0, True, "1", [1], (1,), 0.0, -0.0]}) == 8
    assert math.isnan(loads(dumps(math.nan)))


@pytest.mark.parametrize(
    "value",
    [
        torch.bfloat16,
        torch.channels_last,
        torch.Size([2, 3]),
        torch.device("cpu"),
        torch.tensor([[1.5, math.inf]], dtype=torch.bfloat16),
        np.float32(0.1),
        np.arange(6).reshape(2, 3),
    ],
    ids=repr,
)
def test_library_values_need_no_module(value):
    written, _ = sources(dumps({"x": value}))
    for again in (loads(dumps(value)), eval(written["x"], {"torch": torch, "numpy": np})):
        assert type(again) is type(value) and repr(again) == repr(value)


def test_other_objects_are_looked_up_and_copied():
    objects, big = Objects(), torch.arange(1000.0)
    text = dumps([Mode.FAST, Config([1], Mode.EXACT), big, math.sqrt], objects)
    mode, config, tensor, function = loads(text, objects)
    assert (mode, config, function) == (Mode.FAST, Config([1], Mode.EXACT), math.sqrt)
    config.sizes.append(2)
    tensor.zero_()
    assert loads(text, objects)[1].sizes == [1] and loads(text, objects)[2].equal(big) and big.any()
    assert plain(text)[0] == "Mode.FAST"
    with pytest.raises(InputError, match=r"no longer has the value Mode\.FAST"):
        loads(text, Objects())


def test_functions_that_look_alike_stay_apart():
    objects = Objects()
    scalers = [lambda x, by=by: x * by for by in (2, 3)] + [partial(pow, 2), partial(pow, 3)]
    assert [loads(dumps(each, objects), objects)(5) for each in scalers] == [10, 15, 32, 243]


@pytest.mark.parametrize(
    "text",
    [
        '{"$value":["x","os","system"]}',
        '{"$value":["x","torch","load"]}',
        '{"$value":["x","numpy",["no such dtype",1,true]]}',
        '{"$object":["os.system",""]}',
        '{"$tuple":3}',
        "__import__('os')",
        "[" * 100_000,
    ],
    ids=lambda text: text[:30],
)
def test_bad_stored_text_is_refused(text):
    with pytest.raises(InputError):
        loads(text)


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(InputError, match="nested"):
        dumps(loop)


def test_ids_and_seeds_never_change():
    params = {"shape": (1, 32), "dtype": "bfloat16", "scale": 0.5}
    assert vector_id("eltwise.exp", "nightly", dumps(params)) == "1f41edfe52201280"
    assert vector_id("eltwise.exp", "nightly", dumps(dict(reversed(params.items())))) == "1f41edfe52201280"
    assert [data_seed("1f41edfe52201280", 0), data_seed("1f41edfe52201280", 7, 2)] == [718157831, 1685667795]


@pytest.mark.parametrize(
    ("conditions", "matches"),
    [
        (["shape=[1, 32]"], True),
        (["shape=1,32"], True),
        (["shape=1x32"], True),
        (["shape=1x33"], False),
        (["dtype=BFLOAT16"], True),
        (["dtype=torch.bfloat16"], True),
        (["dtype=float16"], False),
        (["dtype=float16", "dtype=bfloat16"], True),
        (["dtype=bfloat16", "scale=3"], False),
        (["scale=2"], True),
        (["mode=null"], True),
        (["mode=0"], False),
    ],
)
def test_where_reads_values_as_people_type_them(conditions, matches):
    params = dumps({"shape": (1, 32), "dtype": torch.bfloat16, "scale": 2.0, "mode": None})
    assert Where(conditions).matches(params) is matches
