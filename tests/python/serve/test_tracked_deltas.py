"""Deltas from a model's log of changes, against exports of all its rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import embertide as et
from embertide import _core
from embertide._base.face import inner
from embertide._model.export import describe


def exported_rows(folder):
    rows = _core.ExportedRows(str(folder))
    rows.start(0)
    return rows.next(10**7)


@pytest.mark.parametrize(
    ("options", "ids", "coding"),
    [
        ({}, 2000, "fp32"),
        ({"expire_after": 1}, 2000, "fp32"),
        ({"expire_after": 7, "min_count": 2, "rows": "fp16"}, 2000, "int8"),
        ({"expire_after": 40, "memory": "9MB"}, 200_000, "fp32"),
        ({"expire_after": 40, "memory": "5MB", "dim": 2}, 200_000, "fp32"),
        ({"expire_after": 7, "device": "emulated"}, 2000, "fp16"),
    ],
)
def test_they_lead_to_the_rows_of_a_whole_export(options, ids, coding, tmp_path):
    rng, batch = np.random.default_rng(0), min(ids // 10, 2000)

    def some(steps):
        own = rng.integers(0, ids, steps * batch)
        return et.Dataset({"id": own, "y": own % 2}, "y", batch, sparse="id")

    first = some(30)
    model = et.models.MLP(first.schema, **{"dim": 16, "hidden": [4], "threads": 2} | options)
    model.fit(first, epochs=1, verbose=False)
    model.export(tmp_path / "start", coding)
    writer = _core.DeltaWriter(inner(model).core, str(tmp_path / "start"))
    predictor, table = et.Predictor(tmp_path / "start"), model.store["id"]
    for steps in (1, 3, 20, 0, 1, 45, 6):
        if steps:
            model.fit(some(steps), epochs=1, verbose=False)
        table.remove(rng.integers(0, ids, 20))
        table.assign(rng.integers(0, ids, 20), rng.random((20, table.dim), np.float32))
        writer.write(delta := str(tmp_path / "delta"))
        predictor.apply(delta)
        if not options:
            assert describe(delta)["keys"] <= steps * batch + 20
        model.export(tmp_path / "whole", coding)
        inner(predictor).save(str(tmp_path / "merged"))
        for found, wanted in zip(
            *map(exported_rows, (tmp_path / "merged", tmp_path / "whole")), strict=True
        ):
            assert_array_equal(found, wanted)
        request = {"id": np.arange(2000)}
        assert_array_equal(
            predictor.predict(request), et.Predictor(tmp_path / "whole").predict(request)
        )
    assert (model.store.stats()["keys_on_disk"] > 0) == ("memory" in options)


def test_a_failed_delta_is_made_up_for_and_others_follow_it(tmp_path):
    data = et.Dataset({"id": range(100), "y": [0, 1] * 50}, "y", 10, sparse="id")
    model = et.models.MLP(data.schema, 4, [4])
    model.export(tmp_path / "start")
    writer = _core.DeltaWriter(inner(model).core, str(tmp_path / "start"))
    model.fit(data, epochs=1, verbose=False)
    with pytest.raises(ValueError, match="it holds an export"):
        writer.write(str(tmp_path / "start"))
    (tmp_path / "file").write_bytes(b"new")
    inner(model).core.attach("extra", str(tmp_path / "file"))
    writer.write(str(tmp_path / "first"))
    writer.write(str(tmp_path / "second"))
    assert not any(path.read_bytes() == b"new" for path in (tmp_path / "second").iterdir())
    predictor = et.Predictor(tmp_path / "start")
    for name in ("first", "second"):
        predictor.apply(tmp_path / name)
    assert bytes(inner(predictor).attachment("extra")) == b"new"
    inner(predictor).save(str(tmp_path / "merged"))
    model.fit(data, max_steps=1, verbose=False)
    model.export(tmp_path / "third", since=tmp_path / "merged")
    predictor.apply(tmp_path / "third")
    assert_array_equal(predictor.predict({"id": range(100)}), model.predict({"id": range(100)}))
