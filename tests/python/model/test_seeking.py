"""A resumed run goes to its place in the data without reading what lies before it."""

import json
import sys

import cloudpickle
import numpy as np
import pytest

import embertide as et
from embertide._base.face import inner
from embertide._data.formats import text_file
from embertide._data.formats.delimited import DelimitedSplit
from helpers import contents

cloudpickle.register_pickle_by_value(sys.modules[__name__])

SIZES = [9000, 40, 7000, 6000]
SETTINGS = {
    "in order": {"shuffle": False},
    "shuffled": {"shuffle_window": 700},
    "thinned": {"shuffle_window": 300, "negative_rate": 0.5},
    "streams": {"shuffle_window": 300, "streams": 3},
    "cached": {"shuffle_window": 700, "cache": True},
}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Every 501st row is bad."""
    folder, rng = tmp_path_factory.mktemp("logs"), np.random.default_rng(0)
    for number, size in enumerate(SIZES):
        rows = (
            f"{rng.integers(2)},u{rng.integers(900)}{',' * (i % 501 == 500)}" for i in range(size)
        )
        (folder / f"{number}.csv").write_text("\n".join(["click,user", *rows]))
    return folder


@pytest.fixture
def parsed(monkeypatch):
    """The sizes of the blocks that have been parsed, which are small."""
    sizes, parse = [], DelimitedSplit._parse

    def counting(self, parser, block, place):
        sizes.append(len(block))
        return parse(self, parser, block, place)

    monkeypatch.setattr(text_file, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(DelimitedSplit, "_parse", counting)
    return sizes


def fit(logs, settings, saved=None, **plan):
    """The model, and all that must equal an unbroken run's."""
    data = et.Dataset(logs, "click", 100, **{"skip_bad_rows": True} | settings)
    model = et.load(saved) if saved else et.models.LR(data.schema)
    result = model.fit(data, epochs=2, resume=bool(saved), verbose=False, **plan)
    tables = {name: contents(model.store[name]) for name in model.store}
    return model, (tables, result["rows"], result["steps"], result.get("skipped_rows"))


def stop_after(logs, settings, steps, folder):
    fit(logs, settings, max_steps=steps)[0].save(folder)
    return folder


@pytest.mark.parametrize("name", SETTINGS)
def test_a_resumed_run_has_the_same_bits_and_reads_only_the_rest(name, logs, parsed, tmp_path):
    unbroken = fit(logs, SETTINGS[name])[1]
    steps, size = unbroken[2], sum(path.stat().st_size for path in logs.iterdir())
    assert unbroken[3] == sum(each // 501 for each in SIZES)
    for stop in (1, steps // 5, steps // 2, steps * 3 // 4, steps - 5):
        stop_after(logs, SETTINGS[name], stop, tmp_path)
        parsed.clear()
        assert fit(logs, SETTINGS[name], tmp_path)[1] == unbroken
    assert sum(parsed) < size / 8


def test_a_checkpoint_without_a_known_position_is_read_up_to(logs, parsed, tmp_path):
    settings = SETTINGS["thinned"]
    unbroken = fit(logs, settings)[1]
    for position in ({}, {"position": {"version": 99}}):
        model = fit(logs, settings, max_steps=unbroken[2] - 5)[0]
        progress = json.loads(inner(model).core.progress())
        assert progress.pop("position")["bookmarks"]
        inner(model).core.set_progress(json.dumps(progress | position))
        model.save(tmp_path)
        assert fit(logs, settings, tmp_path)[1] == unbroken


def test_a_run_that_stops_skipping_meets_the_bad_rows_behind_it(logs, parsed, tmp_path):
    stop_after(logs, SETTINGS["in order"], 100, tmp_path)
    with pytest.raises(ValueError, match=r"0\.csv, row 501"):
        fit(logs, SETTINGS["in order"] | {"skip_bad_rows": False}, tmp_path)


def test_each_process_leaves_the_places_of_its_own_streams(logs, parsed, tmp_path):
    settings = {"shuffle_window": 300, "streams": 2}

    @et.parallel(2)
    def in_two():
        text_file.BLOCK_BYTES = 1024
        unbroken = fit(logs, settings)[1]
        stop_after(logs, settings, unbroken[2] // 8, tmp_path)
        assert fit(logs, settings, tmp_path)[1] == unbroken
        return unbroken[1:]

    counts = in_two()
    position = json.loads(inner(et.load(tmp_path)).core.progress())["position"]
    assert [mark[0] for mark in position["bookmarks"] if mark[2] > 0] == [0, 1]
    assert fit(logs, settings, tmp_path)[1][1:] == counts
