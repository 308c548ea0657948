import json
import pickle
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import embertide as et
from embertide.features import Buckets, Cross, Ids
from helpers import contents, folder_bytes, run, run_json


def log(rows=3000, first=0):
    """Each user is in one row, so a row whose spelling is lost shows."""
    return pa.table(
        {
            "click": np.random.default_rng(first).random(rows) < 0.3,
            "user": [f"user-{i:07}-é" for i in range(first, first + rows)],
            "item": [f"item {i % 50}" for i in range(rows)],
        }
    )


def dataset(rows, **options):
    return et.Dataset(rows, "click", 100, sparse="user,item", **options)


def small(data, **options):
    return et.models.MLP(data.schema, 2, [4], threads=1, **options)


def exported(model, out):
    """By table, each key's id, or None if the table has no such column."""
    write = (
        model.export if isinstance(model, et.Model) else lambda *a, **k: et.export(model, *a, **k)
    )
    tables = {name: pq.read_table(f) for name, f in write(out, format="parquet")["files"].items()}
    return {
        name: dict(zip(each["key"].to_pylist(), each["id"].to_pylist(), strict=True))
        if "id" in each.column_names
        else None
        for name, each in tables.items()
    }


def spelled(ids):
    ids = ids.to_pylist() if isinstance(ids, pa.ChunkedArray) else ids
    return dict(zip(et.keys(ids).tolist(), map(str, ids), strict=True))


def test_each_kind_of_id_is_spelled_as_in_the_data(tmp_path):
    columns = {
        "text": ["007", "7", " a ", "-5", "größe", str(2**63), None, "x" * 40_000],
        "signed": [-(2**63), -1, 0, 5, 2**63 - 1, None, 6, 7],
        "unsigned": pa.array([2**64 - 1, 2**63, 1, 2, 3, 4, 5, 6], pa.uint64()),
        "floats": [1.0, -2.0, None, 3.0, 4.0, 5.0, 6.0, 7.0],
        "shifted": [1, 2, 3, -4, 5, 6, 7, 8],
        "raw": [b"ok", b"\xff\x00"] * 4,
        "seen": [["p", "q"], [], None, ["007"], ["r"], ["p"], [None], ["s"]],
        "joined": ["a|b", "c", "", "a", "d|e", "b", "c", "f"],
        "hashed": list("abcdefgh"),
    }
    features = [Ids(name) for name in ("text", "signed", "unsigned", "floats", "raw")]
    features += [Ids("shifted", offset=100), Ids("seen", table="text"), Ids("joined", split="|")]
    features += [Ids("hashed", hash_size=3), Buckets("floats"), Cross(["signed", "raw"])]
    data = et.Dataset(columns | {"click": [0, 1] * 4}, "click", features=features)
    model = et.models.WideDeep(data.schema, 2, [4])
    model.fit(data, keep_spelling=True, verbose=False)
    found = exported(model, tmp_path)
    texts = [each for each in columns["text"] if each]
    assert found["text"] == found["text.wide"] == spelled([*texts, *"pqrs"])
    assert found["signed"] == spelled([each for each in columns["signed"] if each is not None])
    assert found["unsigned"] == spelled(columns["unsigned"].to_pylist())
    assert found["floats"] == spelled([1, -2, 3, 4, 5, 6, 7])
    assert found["shifted"] == {each + 100: str(each) for each in columns["shifted"]}
    assert sorted(found["raw"].values()) == ["\\xff\0", "ok"]
    assert found["joined"] == spelled(list("abcdef"))
    assert [found[name] for name in ("hashed", "floats.bucket", "signed*raw")] == [None] * 3


def test_a_history_is_spelled_in_the_table_that_it_reads(tmp_path):
    rows = {"click": [0, 1], "item": ["a", "b"], "seen": [["b", "c"], ["d"]]}
    model = et.models.DIN(et.Dataset(rows, "click").schema, history={"seen": "item"})
    model.fit(rows, keep_spelling=True, verbose=False)
    assert exported(model, tmp_path) == {"item": spelled(list("abcd"))}


def test_it_changes_no_row_and_leaves_no_trace_when_it_is_off(tmp_path):
    data, versions = dataset(log()), []
    models = small(data), small(data)
    for keep, model in enumerate(models):
        model.fit(data, keep_spelling=bool(keep), verbose=False)
        model.save(tmp_path / str(keep))
        manifest = (tmp_path / str(keep) / "embertide.json").read_text()
        versions.append((json.loads(manifest)["version"], "spellings" in manifest))
    assert contents(models[0].store["user"]) == contents(models[1].store["user"])
    assert versions[1] == (2, True)
    assert not versions[0][1]
    assert exported(models[0], tmp_path / "tables") == {"item": None, "user": None}


def test_many_more_spellings_than_the_budget_holds(tmp_path):
    ids = [
        f"{uuid.UUID(int=i * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)}" * 3
        for i in range(60_000)
    ]
    rows = log(len(ids)).set_column(1, "user", [ids])
    data = et.Dataset(rows, "click", 1000, sparse="user,item")
    model = small(data, memory="4MB", path=tmp_path / "spill")
    model.fit(data, epochs=3, keep_spelling=True, verbose=False)
    model.save(tmp_path / "model")
    assert exported(tmp_path / "model", tmp_path / "tables")["user"] == spelled(ids)
    [shard] = json.loads((tmp_path / "model" / "embertide.json").read_text())["content"]["store"][
        "shards"
    ]
    needed = len(ids) * (12 + 108)
    assert 4e6 < needed < sum(each["bytes"] for each in shard["spellings"]["runs"]) < 2.1 * needed


def test_a_model_goes_on_keeping_them_after_a_load_or_a_pickle(tmp_path, caplog):
    days = [log(500, first) for first in (0, 500, 1000, 1500)]
    model = small(dataset(days[0]))
    model.fit(days[0], verbose=False)
    model.fit(days[1], keep_spelling=True, verbose=False)
    model.save(tmp_path / "model")
    model = et.load(tmp_path / "model")
    model.fit(days[2], verbose=False)
    model.save(tmp_path / "model")
    model = pickle.loads(pickle.dumps(model))
    model.fit(days[3], eval=log(10, 9000), verbose=False)
    wanted = dict.fromkeys(spelled(days[0]["user"])) | spelled(pa.concat_tables(days[1:])["user"])
    assert exported(model, tmp_path / "tables")["user"] == wanted
    assert "500 keys were never read while the model kept spellings" in caplog.text


def test_data_that_is_already_cached_is_read_again_once(tmp_path):
    passes = []

    def stream():
        passes.append(1)
        yield log()

    data = dataset(stream, cache=True)
    small(data).fit(data, epochs=2, verbose=False)
    before, model = len(passes), small(data)
    model.fit(data, epochs=3, keep_spelling=True, verbose=False)
    assert len(passes) == before + 1
    assert exported(model, tmp_path)["user"] == spelled(log()["user"])


def test_a_checkpoint_spells_all_of_its_rows_and_so_does_the_resumed_run(tmp_path):
    rows = log(20_000)
    pq.write_table(rows, tmp_path / "log", row_group_size=500)
    data = dataset(tmp_path / "log", shuffle_window=300)
    options = {"checkpoint_dir": tmp_path / "run", "checkpoint_every": 70, "verbose": False}
    small(data).fit(data, max_steps=75, keep_spelling=True, **options)
    [checkpoint] = et.checkpoints(tmp_path / "run")
    early = exported(checkpoint, tmp_path / "early")["user"]
    assert len(early) == 7000
    assert early.items() <= spelled(rows["user"]).items()
    model = et.load(checkpoint)
    model.fit(data, resume=True, **options)
    assert exported(model, tmp_path / "late")["user"] == spelled(rows["user"])


def test_processes_share_the_spellings_in_any_number(tmp_path):
    days = [log(2000, first) for first in (0, 2000, 4000)]
    for day, rows in enumerate(days):
        (tmp_path / f"day{day}").mkdir()
        for part in range(2):
            pyarrow.csv.write_csv(
                rows[part * 1000 :][:1000], tmp_path / f"day{day}" / f"{part}.csv"
            )
    common = ["--label", "click", "--sparse", "user,item", "--out", tmp_path / "model"]
    later = [*common, "--init-from", tmp_path / "model"]
    run_json(
        "train", tmp_path / "day0", *common, "--keep-spelling", "--processes", 2, "--epochs", 1
    )
    manifest = json.loads((tmp_path / "model" / "embertide.json").read_text())
    sizes = [
        run["bytes"]
        for s in manifest["content"]["store"]["shards"]
        for run in s["spellings"]["runs"]
    ]
    assert sum(sizes) < 1.3 * 2000 * (12 + 15), "each id is kept by one process"
    et.train(
        tmp_path / "day1",
        tmp_path / "model",
        label="click",
        sparse="user,item",
        init_from=tmp_path / "model",
        verbose=False,
    )
    run_json("train", tmp_path / "day2", *later, "--processes", 2, "--streams", 2)
    found = exported(tmp_path / "model", tmp_path / "tables")
    assert found["user"] == spelled(pa.concat_tables(days)["user"])


def test_they_outlive_a_change_of_the_models_columns(tmp_path):
    days, options = [log(500), log(500, 500)], {"label": "click", "verbose": False}
    et.train(days[0], tmp_path / "a", sparse="user,item", keep_spelling=True, **options)
    et.train(days[1], tmp_path / "b", init_from=tmp_path / "a", ignore="item", **options)
    found = exported(tmp_path / "b", tmp_path / "tables")
    assert found["user"] == spelled(pa.concat_tables(days)["user"])
    assert "item" not in found


def test_an_exported_table_with_ids_is_still_a_pretrained_one(tmp_path, caplog):
    data = dataset(log(300))
    model = small(data)
    model.fit(data, keep_spelling=True, verbose=False)
    files = model.export(tmp_path, format="parquet")["files"]
    caplog.clear()
    other = small(data, tables={"user": et.TableOptions(pretrained=files["user"])})
    assert contents(other.store["user"]) == contents(model.store["user"])
    assert not caplog.text


def test_damage_is_found_and_named(tmp_path):
    data = dataset(log())
    model = small(data)
    model.fit(data, keep_spelling=True, verbose=False)
    model.save(tmp_path / "model")
    [(name, content)] = [
        (name, content)
        for name, content in folder_bytes(tmp_path / "model").items()
        if b"user-0000001" in content and name.endswith(".blob")
    ]
    (tmp_path / "model" / name).write_bytes(content.replace(b"user-0000001", b"user-0000002"))
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        exported(tmp_path / "model", tmp_path / "tables")
    assert f"{name} is damaged" in run("inspect", tmp_path / "model").stderr
