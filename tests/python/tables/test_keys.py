import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
import xxhash
from hypothesis import given
from hypothesis import strategies as st

import embertide as et


def signed(value):
    return (value + 2**63) % 2**64 - 2**63


def test_frozen_vectors():
    vectors = {"": 0x2D06800538D394C2, "abc": 0x78AF5F94892F3950, "123": 123, "-1": 2**64 - 1}
    assert et.keys(list(vectors)).tolist() == [signed(key) for key in vectors.values()]


@given(st.text(st.characters(codec="utf-8")) | st.text("0123456789-+ .e", max_size=22))
def test_text_is_a_canonical_decimal_or_its_xxh3(text):
    try:
        canonical = str(int(text)) == text and -(2**63) <= int(text) < 2**64
    except ValueError:
        canonical = False
    wanted = int(text) if canonical else xxhash.xxh3_64_intdigest(text.encode())
    assert et.keys([text, text.encode()]).tolist() == [signed(wanted)] * 2


@pytest.mark.parametrize(
    "ids",
    [
        [123, "123", 123.0, b"123", np.int8(123), np.float32(123), torch.tensor(123)],
        np.array([123], np.uint8),
        np.array([123], ">i4"),
        np.array([123], np.float16),
        np.array(["123"]),
        np.array([b"123"]),
        np.full((2, 6), 123)[:, ::2],
        torch.tensor([123]),
        pd.Series(["123"]),
        pa.array([123]),
        123,
        "123",
    ],
)
def test_every_spelling_is_one_key(ids):
    keys = et.keys(ids)
    assert keys.dtype == np.int64
    assert keys.shape == np.array(ids if isinstance(ids, list) else np.asarray(ids), object).shape
    assert (keys == 123).all()


def test_large_and_negative_ids_in_one_list_keep_every_digit():
    assert et.keys([2**64 - 2, -1, 2**53 + 1, 1.0]).tolist() == [-2, -1, 2**53 + 1, 1]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (np.array([2.0**53 + 2]), "beyond 2\\^53"),
        ([1.5], "not a whole number"),
        (pa.array([2**53 + 1, None]), "null or NaN"),
        ([None], "None"),
        ([2**64], "2\\^64"),
        ([[1], [2, 3]], "use offsets"),
    ],
)
def test_bad_ids_are_refused(ids, message):
    with pytest.raises(ValueError, match=message):
        et.keys(ids)
