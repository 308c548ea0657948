import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers, sampled_from
from numpy.testing import assert_array_equal

from embertide._data.schema.tally import distinct_values, tally


@given(arrays(sampled_from(["f8", "f4", "u8", "i8", "i4"]), integers(0, 300)))
def test_a_tally_is_what_numpy_finds(values):
    for given_values in (values, values[::2], np.tile(values, 3)):
        wanted = np.unique(given_values, return_inverse=True, return_counts=True)
        for ours, theirs in zip(tally(given_values), wanted, strict=True):
            assert_array_equal(ours, theirs)
        assert_array_equal(distinct_values(given_values), wanted[0])
