"""Side tables, against the same rows joined beforehand by pandas."""

import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
from embertide._data import side_table
from embertide._data.formats import extended
from helpers import raw, rows_of, run, run_json

QUIET = {"verbose": False}


@pytest.fixture(scope="module")
def frames():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(
        {
            "item": [f"i{n}" for n in rng.permutation(400)],
            "price": rng.lognormal(size=400).round(2),
            "shop_id": rng.integers(0, 12, 400),
            "secret": [f"text {n}" for n in range(400)],
        }
    )
    shops = pd.DataFrame({"shop_id": range(10), "town": list("abcabcabca")})
    rows = 3000
    log = pd.DataFrame(
        {
            "user_id": rng.integers(0, 50, rows),
            "item": pd.Series([f"i{n}" for n in rng.integers(0, 440, rows)]).mask(
                rng.random(rows) < 0.02
            ),
        }
    )
    whole = log.merge(items, "left", "item").merge(shops, "left", "shop_id")
    for frame in log, whole:
        frame.insert(0, "click", (whole["price"] > 1) ^ (np.arange(rows) % 9 == 0))
    return log, items, shops, whole


@pytest.fixture(scope="module")
def files(frames, tmp_path_factory):
    folder = tmp_path_factory.mktemp("joins")
    for name, frame in zip(("log", "items", "shops", "whole"), frames, strict=True):
        frame.to_csv(folder / f"{name}.csv", index=False)
        frame.to_parquet(folder / f"{name}.parquet")
        frame.to_json(folder / f"{name}.jsonl", orient="records", lines=True)
    return folder


def trained(source, **options):
    data = et.Dataset(source, "click", 100, ignore="secret", **options)
    model = et.models.MLP(data.schema, 4, [8], threads=1)
    return model, model.fit(data, epochs=2, **QUIET)


@pytest.fixture(scope="module")
def model(frames):
    return trained(frames[0], join=[*frames[1:3]])[0]


@pytest.fixture(scope="module")
def scores(frames):
    return trained(frames[3])[0].predict(frames[3])


@pytest.mark.parametrize(
    ("own", "side"), [("csv", "parquet"), ("parquet", "csv"), ("jsonl", "jsonl")]
)
def test_it_trains_as_rows_that_were_joined_beforehand(files, frames, scores, caplog, own, side):
    log, _, _, whole = frames
    joined = [files / f"items.{side}", files / f"shops.{side}"]
    model, result = trained(files / f"log.{own}", join=joined)
    assert_array_equal(model.predict(log), scores)
    shares = {"item": whole["price"].isna().mean(), "shop_id": whole["town"].isna().mean()}
    assert result["unmatched"] == pytest.approx(shares)
    assert caplog.text.count(f"{shares['item']:.1%} of the rows have no match in {joined[0]}") == 1
    assert model.evaluate(files / "log.csv")["unmatched"] == pytest.approx(shares)


def test_requests_give_only_the_ids(model, frames, scores, tmp_path):
    log, _, _, whole = frames
    model.export(tmp_path / "served")
    predictor = pickle.loads(pickle.dumps(et.Predictor(tmp_path / "served")))
    assert sorted(predictor.columns) == ["item", "user_id"]
    for request in log, log.to_dict("list"), log.to_dict("records"), et.Dataset(log), whole:
        assert_allclose(predictor.predict(request), scores, atol=1e-6)
    first = log.iloc[0]
    shared = predictor.predict({"user_id": [first.user_id] * 2}, {"item": first["item"]})
    assert_allclose(shared, [scores[0]] * 2, atol=1e-6)
    assert predictor.predict([]).shape == (0,)
    for name, values in predictor.network_inputs(whole[:9]).items():
        assert_array_equal(predictor.network_inputs(log[:9])[name], values)
    with pytest.raises(ValueError, match="the request has no column 'item'"):
        predictor.predict({"user_id": [1]})
    assert not any(b"text 17" in path.read_bytes() for path in (tmp_path / "served").iterdir())


def test_what_the_caller_gives_wins(model, frames, tmp_path):
    log, items, shops, _ = frames
    moved = items.assign(price=items["price"] * 3, shop_id=4)
    wanted = model.predict(log.merge(moved, "left", "item").merge(shops, "left", "shop_id"))
    assert np.abs(wanted - model.predict(log)).max() > 0.01
    data = pickle.loads(pickle.dumps(et.Dataset(log, join=moved)))
    assert_array_equal(model.predict(data), wanted)
    model.export(tmp_path / "served")
    et.predict(tmp_path / "served", log, tmp_path / "scores.parquet", join=moved)
    assert_allclose(pd.read_parquet(tmp_path / "scores.parquet")["score"], wanted, atol=1e-6)
    request = log.merge(moved, "left", "item")
    assert_allclose(et.Predictor(tmp_path / "served").predict(request), wanted, atol=1e-6)


def test_analyses_read_what_each_model_carries(model, frames):
    log, items, shops, whole = frames
    other = trained(log, join=[items.assign(price=items["price"][::-1].to_numpy()), shops])[0]
    both = model.evaluate(log, by="town", baseline=other)
    assert both["auc"] == pytest.approx(model.evaluate(whole)["auc"])
    assert both["baseline"]["auc"] == pytest.approx(other.evaluate(log)["auc"])
    assert other.evaluate(log)["auc"] != pytest.approx(other.evaluate(whole)["auc"])
    assert both["segments"]["a"]["rows"] == (whole["town"] == "a").sum()
    importance = [et.explain(model, each, verbose=False)["importance"] for each in (log, whole)]
    assert importance[0] == importance[1]


def test_further_training_keeps_or_replaces_the_tables(model, frames, tmp_path):
    log, items, shops, _ = frames
    model.save(tmp_path / "first")
    et.export(tmp_path / "first", tmp_path / "served")
    predictor = et.Predictor(tmp_path / "served")
    cheap = items[["item", "price"]].assign(price=0.5)
    on = {"label": "click", "max_steps": 2, **QUIET}
    et.train(log, tmp_path / "second", init_from=tmp_path / "first", join=cheap, **on)
    et.train(log, tmp_path / "third", init_from=tmp_path / "second", **on)
    et.export(tmp_path / "third", tmp_path / "delta", since=tmp_path / "served")
    predictor.apply(tmp_path / "delta")
    whole = log.merge(items.assign(price=0.5), "left", "item").merge(shops, "left", "shop_id")
    assert_allclose(predictor.predict(log), et.load(tmp_path / "third").predict(whole), atol=1e-6)
    entries = json.loads((tmp_path / "delta" / "embertide.json").read_text())["content"]
    assert [x["name"] for x in entries["attachments"] if "file" not in x] == ["joined:town"]


def test_a_trained_model_can_gain_and_lose_joined_columns(frames, tmp_path):
    log, items, _, whole = frames
    on = {"label": "click", "max_steps": 3, **QUIET}
    et.train(log, tmp_path / "bare", **on)
    et.train(log, tmp_path / "more", init_from=tmp_path / "bare", join=items, dense="price", **on)
    more = et.load(tmp_path / "more")
    assert more.schema.dense == ("price",)
    assert_array_equal(more.predict(log), more.predict(whole))
    et.train(log, tmp_path / "less", init_from=tmp_path / "more", ignore="price", **on)
    assert "attachments" not in (tmp_path / "less" / "embertide.json").read_text()


def test_the_command_line(files, frames, tmp_path):
    log, out = files / "log.csv", tmp_path / "model"
    train = ["train", log, "--label", "click", "--ignore", "secret", "--eval", log, "--hidden", 8]
    train += ["--join", files / "items.csv", "--join", files / "shops.parquet", "--lr", 0.02]
    result = run_json(*train, "--out", out, "--memory", "500MB")
    assert result["auc"] > 0.7
    assert result["unmatched"]["item"] == pytest.approx(frames[3]["price"].isna().mean())
    shared = run_json(*train, "--out", tmp_path / "shared", "--processes", 2)
    assert shared["unmatched"] == result["unmatched"]
    assert et.evaluate(tmp_path / "shared", log)["auc"] == pytest.approx(result["auc"], abs=1e-3)
    done = run("predict", out, log, "--keep", "price,town", "--out", tmp_path / "scores.parquet")
    assert "have no match in the model's side table of 'item'" in done.stderr
    written = pd.read_parquet(tmp_path / "scores.parquet")
    pd.testing.assert_frame_equal(written[["price", "town"]], frames[3][["price", "town"]])


def test_scores_do_not_overwrite_a_side_table(model, frames, tmp_path):
    model.save(tmp_path / "model")
    frames[1].to_csv(items := tmp_path / "items.csv", index=False)
    before = items.read_bytes()
    with pytest.raises(ValueError, match="would overwrite the input"):
        et.predict(tmp_path / "model", frames[0], items, join=items)
    assert items.read_bytes() == before


def test_a_run_resumes_only_with_the_same_table(files, frames, tmp_path):
    log, items, _, _ = frames
    job = {"label": "click", "join": items, "shuffle_window": 500, "hidden": [8], **QUIET}
    job |= {"epochs": 1}
    et.train(files / "log.csv", tmp_path / "whole", **job)
    et.train(files / "log.csv", tmp_path / "parts", max_steps=7, **job)
    with pytest.raises(ValueError, match="side table 1 is not what"):
        et.train(files / "log.csv", tmp_path / "parts", resume=True, **job | {"join": items[1:]})
    et.train(files / "log.csv", tmp_path / "parts", resume=True, **job)
    assert_array_equal(*(et.load(tmp_path / name).predict(log) for name in ("whole", "parts")))


def test_a_name_that_the_data_has_gets_the_keys_before_it(caplog):
    side = {"Item": [2, 1], "price": [20.5, 10.5], "about": [{"tags": [7, 8]}, {"tags": []}]}
    features = [raw("price"), raw("item.price"), et.features.Ids("about.tags")]
    log = {"item": [1, 2, 3], "price": [1.5, 2.5, 3.5]}
    rows = rows_of(et.Dataset(log, join=side, features=features, shuffle=False))
    assert rows["price"] == [[1.5], [2.5], [3.5]]
    assert rows["item.price"] == [[10.5], [20.5], [-7777]]
    assert rows["about.tags"] == [[], [7, 8], []]
    assert "its columns are 'item.price'" in caplog.text


def test_data_without_a_header(tmp_path):
    (tmp_path / "log.csv").write_text("".join(f"{n % 2},{n % 5 + 10},{n % 3}\n" for n in range(60)))
    (tmp_path / "new.csv").write_text("10,0\n11,1\n")
    side = {"c1": range(10, 15), "size": [0.5, 1.5, 2.5, 3.5, 4.5]}
    et.train(tmp_path / "log.csv", tmp_path / "model", label="c0", join=side, **QUIET)
    model = et.load(tmp_path / "model")
    assert_array_equal(model.predict(tmp_path / "new.csv"), model.predict(tmp_path / "log.csv")[:2])


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ({"item": [1, 2, 1], "x": [1, 2, 3]}, "item = 1 more than once"),
        ({"id": [1], "x": [2]}, "has no column 'id'.*give both the same name"),
        ({"x": [2], "item": [1]}, "to join on 'item', put that first"),
        ({"seen": [1], "x": [2]}, "'seen' holds lists"),
    ],
)
def test_what_cannot_be_joined_is_refused(side, message):
    with pytest.raises(ValueError, match=message):
        _ = et.Dataset({"item": [1, 2], "seen": [[1, 2], []]}, join=side).schema


def test_other_spellings_are_told_before_training(caplog):
    _ = et.Dataset({"item": [1, 2, 1]}, join={"item": ["i1", "i2"], "x": [1, 2]}).schema
    assert "100.0% of the sample has no match" in caplog.text


def test_a_large_table_is_read_a_part_at_a_time(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(side_table, "BATCH_BYTES", 4000)
    monkeypatch.setattr(side_table, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(extended, "ADDED_BYTES", 500)
    rng = np.random.default_rng(1)
    vectors = rng.random((500, 8), np.float32)
    pq.write_table(pa.table({"item": range(5, 505), "v": list(vectors)}), tmp_path / "v.parquet")
    ids, bad = rng.integers(0, 510, 400), {0, 13, 14, 15, 200, 399}
    lines = ["1,2,3" if row in bad else f"1,{each}" for row, each in enumerate(ids)]
    (tmp_path / "log.csv").write_text("\n".join(["click,item", *lines]))
    wanted = [
        vectors[each - 5].tolist() if 5 <= each < 505 else [-7777] * 8
        for row, each in enumerate(ids)
        if row not in bad
    ]
    options = {"join": tmp_path / "v.parquet", "features": [raw("v")], "shuffle": False}
    for frugal in True, False:
        data = et.Dataset(tmp_path / "log.csv", "click", skip_bad_rows=True, **options)
        data._inner.frugal = frugal
        assert rows_of(data)["v"] == wanted
        assert data.skipped["skipped_rows"] == len(bad)
    assert "row 201:" in caplog.text
