import json
import pickle
import shutil

import numpy as np
import pytest

import embertide as et
from embertide import _core
from embertide._base.face import inner

ROWS = {"y": [0, 1] * 20, "item": list("abcd") * 10}
LARGE = np.random.default_rng(0).bytes(17 << 20)


def attach(model, folder, **contents):
    for name, content in contents.items():
        (folder / name).write_bytes(content)
        inner(model).core.attach(name, str(folder / name))
        (folder / name).unlink()


def held(core):
    return {name: core.attachment(name).tobytes() for name in core.attachments()}


def manifest(folder):
    return json.loads((folder / "embertide.json").read_text())


def files(folder):
    entries = manifest(folder)["content"]["attachments"]
    return {each["name"]: folder / each["file"] for each in entries if "file" in each}


@pytest.fixture
def model():
    data = et.Dataset(ROWS, "y", threads=1)
    made = et.models.DCN(data.schema, threads=1)
    made.fit(data, verbose=False)
    return made


def test_they_travel_with_the_model(model, tmp_path):
    model.save(tmp_path / "bare")
    attach(model, tmp_path, items=b"old", empty=b"", gone=b"x")
    attach(model, tmp_path, items=b"new")
    inner(model).core.attach("gone", None)
    wanted = {"items": b"new", "empty": b""}
    model.save(first := tmp_path / "first")
    assert [manifest(tmp_path / each)["version"] for each in ("bare", "first")] == [1, 2]

    loaded = et.load(first)
    loaded.save(second := tmp_path / "second")
    et.export(second, served := tmp_path / "served")
    assert files(first)["items"].samefile(files(served)["items"])
    predictor = _core.Predictor(str(served), 1)
    assert _core.saved_attachment(str(first), "items").tobytes() == b"new"
    for folder in first, second, served:
        shutil.rmtree(folder)
    predictor.save(str(served))
    assert held(_core.Predictor(str(served), 1)) == wanted
    assert held(inner(pickle.loads(pickle.dumps(loaded))).core) == wanted

    buffer = predictor.attachment("items")
    assert predictor.attachment("other") is None
    del predictor
    assert buffer.tobytes() == b"new"
    assert not buffer.flags.writeable


def test_they_are_kept_by_further_training(model, tmp_path):
    attach(model, tmp_path, items=b"kept")
    model.save(tmp_path / "first")
    et.train(ROWS, label="y", init_from=tmp_path / "first", out=tmp_path / "next", threads=1)
    assert held(inner(et.load(tmp_path / "next")).core) == {"items": b"kept"}


def test_a_delta_has_those_that_changed(model, tmp_path):
    attach(model, tmp_path, same=b"1", changed=b"2", gone=b"3")
    model.export(served := tmp_path / "served")
    attach(model, tmp_path, same=b"1", changed=b"4", added=b"5")
    inner(model).core.attach("gone", None)
    model.export(delta := tmp_path / "delta", since=served)
    assert set(files(delta)) == {"changed", "added"}
    predictor = _core.Predictor(str(served), 1)
    predictor.apply(str(delta))
    assert held(predictor) == {"same": b"1", "changed": b"4", "added": b"5"}


def test_damage_is_found_before_use(model, tmp_path):
    attach(model, tmp_path, small=b"small", large=LARGE)
    model.export(served := tmp_path / "served")
    assert held(_core.Predictor(str(served), 1))["large"] == LARGE
    files(served)["large"].write_bytes(LARGE[:-1] + bytes([LARGE[-1] ^ 1]))
    predictor = _core.Predictor(str(served), 1)
    with pytest.raises(ValueError, match="is damaged"):
        predictor.attachment("large")
    with pytest.raises(ValueError, match="is damaged"):
        _core.read_manifest(str(served), True)
    files(served)["small"].write_bytes(b"smell")
    with pytest.raises(ValueError, match="is damaged"):
        _core.Predictor(str(served), 1)
