import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import floats, integers, sampled_from
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import skew

import embertide as et
from embertide import _core
from embertide._base.face import inner
from embertide._data.schema.tally import distinct_values
from embertide.features import Number


@given(arrays(sampled_from(["f8", "f4", "u8", "i8", "i4"]), integers(0, 300)))
def test_distinct_values_are_what_numpy_finds(values):
    for given_values in (values, values[::2], np.tile(values, 3)):
        assert_array_equal(distinct_values(given_values), np.unique(given_values))


@given(arrays("f8", integers(0, 300), elements=floats(allow_nan=False)))
def test_a_tally_is_what_numpy_finds(values):
    assert_array_equal(_core.tally(values), np.unique(values, return_counts=True))


@pytest.mark.parametrize("rows", [1000, 1001])
@pytest.mark.parametrize("clip", [(None, None), (-1, 40)])
def test_numbers_are_filled_and_scaled_as_numpy_would(rows, clip):
    rng = np.random.default_rng(rows)
    columns = {
        "even": rng.normal(3, 2, rows),
        "long": rng.lognormal(0, 2, rows) - 2,
        "count": rng.zipf(1.6, rows).astype(float),
    }
    for values in columns.values():
        values[::10] = np.nan
    features = [Number(name, clip=clip) for name in columns]
    dense = inner(et.Dataset(columns, features=features).schema).settings["dense"]
    assert [each["log"] for each in dense] == [False, True, True]
    for found, values in zip(dense, columns.values(), strict=True):
        values = values.astype(np.float32).astype(float)
        usual = 0 if found["name"] == "count" else np.nanmedian(values)
        values = np.nan_to_num(values, nan=usual).clip(clip[0] or -np.inf, clip[1] or np.inf)
        assert found["log"] == (abs(skew(values)) > 1)
        values = np.sign(values) * np.log1p(abs(values)) if found["log"] else values
        assert found["missing"] == [usual]
        assert found["empty"] == pytest.approx(0.1, abs=0.001)
        assert_allclose(found["mean"] + found["std"], [values.mean(), values.std()], rtol=1e-6)
