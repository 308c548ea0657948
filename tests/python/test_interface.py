"""The public interface only grows."""

from interface import PROMISED, interface


def test_no_promise_is_broken_and_none_is_made_by_accident():
    promised, present = set(PROMISED.read_text().splitlines()), interface()
    assert not promised - present, "a released program may use these"
    assert not present - promised, "make these private, or run tests/python/interface.py"
