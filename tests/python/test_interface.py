"""The public interface only grows, and the engine's folders keep their order."""

import re

from interface import PROMISED, ROOT, interface


def test_no_promise_is_broken_and_none_is_made_by_accident():
    promised, present = set(PROMISED.read_text().splitlines()), interface()
    assert not promised - present, "a released program may use these"
    assert not present - promised, "make these private, or run tests/python/interface.py"


def test_a_folder_includes_only_those_above_it_in_the_manual():
    engine = ROOT / "src" / "embertide"
    order = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "architecture.md").read_text(), re.M)
    assert set(order) == {each.name for each in engine.iterdir() if each.is_dir()}
    for path in engine.glob("*/**/*.*"):
        allowed = order[: order.index(path.relative_to(engine).parts[0]) + 1]
        assert set(re.findall(r'#include "embertide/(\w+)/', path.read_text())) <= set(allowed), (
            path
        )
