"""The reader of a published folder."""

import os
import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import embertide as et
from embertide._serve.published import NothingPublished, Published

ROWS = {"id": np.arange(300), "x": np.linspace(-1, 1, 300)}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Five revisions, each as an export and as a delta, and their scores. Rows come and expire."""
    folder, scores = tmp_path_factory.mktemp("history"), {}
    model = None
    for number in range(1, 6):
        ids = np.arange(60) + 40 * number
        data = et.Dataset({"id": ids, "x": ids % 7 / 7, "y": ids % 2}, "y", 20, sparse="id")
        model = model or et.models.MLP(data.schema, 4, [8], expire_after=5, threads=1)
        model.fit(data, epochs=1, verbose=False)
        model.save(folder / "model")
        et.export(folder / "model", folder / f"{number}-export")
        if number > 1:
            before = folder / f"{number - 1}-export"
            et.export(folder / "model", folder / f"{number}-delta", since=before)
        scores[number] = et.Predictor(folder / f"{number}-export").predict(ROWS)
    return folder, scores


@pytest.fixture
def put(history, tmp_path):
    return lambda *names: [shutil.copytree(history[0] / x, tmp_path / x) for x in names].pop()


def check_at(number, published, history):
    assert published.current.name.partition("-")[0] == str(number)
    assert_array_equal(published.current.predictor.predict(ROWS), history[1][number])


def damage(entry):
    largest = max(entry.glob("*.blob"), key=lambda path: path.stat().st_size)
    sound = largest.read_bytes()
    largest.write_bytes(bytes(byte ^ 1 for byte in sound))
    return lambda: largest.write_bytes(sound)


def test_revisions_are_taken_in_turn_and_earlier_ones_stay_as_they_were(history, put, tmp_path):
    for folder in (tmp_path, tmp_path / "absent"):
        with pytest.raises(NothingPublished):
            Published(folder)
    put("1-export")
    published, held = Published(tmp_path), {}
    for number, names in [(2, ["2-delta"]), (4, ["3-delta", "4-delta"]), (4, ["3-export"])]:
        assert not published.refresh()
        put(*names)
        assert published.refresh()
        check_at(number, published, history)
        held[published.current] = number
    shutil.rmtree(tmp_path / "1-export")
    put("5-delta")
    assert published.refresh() and published.refusals == 0
    assert Published(tmp_path).current.name == published.current.name
    assert published.current.time == (tmp_path / "5-delta" / "embertide.json").stat().st_mtime
    for revision, number in held.items():
        assert_array_equal(revision.predictor.predict(ROWS), history[1][number])


def test_an_earlier_revision_can_take_a_delta_that_another_has_taken(history, put, tmp_path):
    put("1-export", "2-delta")
    published = Published(tmp_path)
    earlier = published.current.predictor
    put("3-delta", "4-delta")
    published.refresh()
    earlier.apply(tmp_path / "3-delta")
    for each in (earlier, pickle.loads(pickle.dumps(earlier))):
        assert_array_equal(each.predict(ROWS), history[1][3])
    check_at(4, published, history)


@pytest.mark.parametrize("name", ["2-delta", "2-export"])
def test_damage_is_refused_once_until_it_is_mended(history, put, name, tmp_path, caplog):
    put("1-export")
    published, mend = Published(tmp_path), damage(put(name))
    assert not published.refresh() and not published.refresh()
    assert published.refusals == 1 and f"refused {tmp_path / name}: " in caplog.text
    for each in (published, Published(tmp_path)):
        check_at(1, each, history)
    mend()
    assert published.refresh()
    check_at(2, published, history)


def test_a_gap_lasts_until_the_next_export(history, put, tmp_path, caplog):
    put("1-export", "3-delta")
    (tmp_path / "6-export").mkdir()  # which is still being written
    published = Published(tmp_path)
    assert "a delta before it is missing" in caplog.text
    put("4-export", "5-delta")
    published.refresh()
    check_at(5, published, history)
    assert published.refusals == 1


def test_a_pin_rolls_back_and_holds(history, put, tmp_path, caplog):
    put("1-export", "2-delta", "3-delta", "3-export", "4-delta")
    published, pin = Published(tmp_path), tmp_path / "pinned"
    for text, number in [(b"2\n", 2), ("1\r\n".encode("utf-16"), 1), (b"04-abc", 4), (b"3", 3)]:
        pin.write_bytes(text)
        assert published.refresh() and not published.refresh()
        for each in (published, Published(tmp_path)):
            check_at(number, each, history)
    put("5-delta")
    for text, message in [("9", "does not hold it whole"), ("latest", "a revision's number")]:
        pin.write_text(text)
        assert not published.refresh() and not published.refresh()
        assert caplog.text.count(message) == 1
        with pytest.raises(ValueError, match=message):
            Published(tmp_path)
    pin.unlink()
    published.refresh()
    check_at(5, published, history)


def test_a_folder_that_is_started_anew(history, put, tmp_path):
    put("4-export")
    published = Published(tmp_path)
    shutil.rmtree(tmp_path)
    assert not published.refresh()
    put("1-export")
    assert published.refresh()
    check_at(1, published, history)


def test_a_plain_export_is_watched(history, put):
    published = Published(folder := put("1-export"))
    first = published.current.name
    assert not published.refresh()
    et.export(history[0] / "model", folder)
    assert published.refresh() and published.current.name != first
    assert_array_equal(published.current.predictor.predict(ROWS), history[1][5])
    with pytest.raises(ValueError, match="holds a model, not an export"):
        Published(history[0] / "model")
    damage(folder)
    os.utime(folder / "embertide.json")
    with pytest.raises(ValueError, match="is damaged"):
        Published(folder)
