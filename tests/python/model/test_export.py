import json
import shutil
import sys
import threading

import numpy as np
import pyarrow.parquet as pq
import pytest
import xxhash

import embertide as et
from helpers import contents, folder_bytes, run, run_json
from served import assert_close

EXTREMES = np.array([0, -1, -2, 2**63 - 1, -(2**63)])


def lookup_model(dim, **options):
    """The network's one input is the table's rows."""
    data = et.Dataset({"click": [0, 1], "id": [1, 2]}, "click", sparse="id")
    return et.models.MLP(data.schema, dim, [4], **options)


def rows_in(predictor, ids):
    return predictor.network_inputs({"id": ids})["embeddings"]


def train(model, ids):
    model.fit(et.Dataset({"click": ids % 2, "id": ids}, "click", 500, sparse="id"), verbose=False)


@pytest.mark.parametrize("dim", [1, 16, 37])
def test_each_coding_holds_the_rows(level, dim, tmp_path):
    rng = np.random.default_rng(dim)
    ids = np.concatenate([EXTREMES, rng.integers(-(2**63), 2**63, 20_000)])
    rows = rng.standard_normal((len(ids), dim)) * 10.0 ** rng.uniform(-9, 4, (len(ids), 1))
    rows = rows.astype(np.float32)
    rows[5], rows[6], rows[7] = 0, -65504, 1 + 2**-11
    model = lookup_model(dim)
    model.store["id"].assign(ids, rows)
    found, sizes = {}, {}
    for coding in ("fp32", "fp16", "int8"):
        sizes[coding] = model.export(tmp_path / coding, coding, memory="64KiB")["row_bytes"]
        predictor = et.Predictor(tmp_path / coding)
        found[coding] = rows_in(predictor, ids)
        assert not rows_in(predictor, np.arange(3, 5000)).any()
    np.testing.assert_array_equal(found["fp32"], rows)
    np.testing.assert_array_equal(found["fp16"], rows.astype(np.float16))
    assert (abs(found["int8"] - rows) <= abs(rows).max(1, keepdims=True) / 251).all()
    assert dim != 16 or sizes["fp32"] > 3.5 * sizes["int8"]


def test_the_memory_and_the_tiers_do_not_change_an_export(tmp_path):
    ids = np.arange(60_000)
    manifests = []
    for name, memory in {"held": None, "spilled": "16MB"}.items():
        model = lookup_model(32, memory=memory, path=tmp_path / "spill", threads=1)
        train(model, ids)
        assert bool(model.store.stats()["keys_on_disk"]) == bool(memory)
        model.export(tmp_path / name, memory=memory and "100kB")
        files = folder_bytes(tmp_path / name)
        manifests.append(
            (json.loads(files.pop("embertide.json"))["content"]["revision"], sorted(files.values()))
        )
    assert manifests[0] == manifests[1]
    # Adam's state would make it three times the rows.
    assert sum(map(len, manifests[0][1])) < 1.25 * len(ids) * 32 * 4


@et.parallel(processes=2)
def train_sharded(folder):
    model = lookup_model(4)
    train(model, np.arange(3000))
    model.save(folder / "model")
    return model.export(folder / "direct")


def test_shards_become_one_model(tmp_path):
    assert train_sharded(tmp_path)["keys"] == 3000
    assert run_json("export", tmp_path / "model", "--out", tmp_path / "export")["keys"] == 3000
    request = {"id": np.arange(3010)}
    for name in ("direct", "export"):
        assert_close(
            et.Predictor(tmp_path / name).predict(request),
            et.load(tmp_path / "model").predict(request),
        )


@pytest.mark.parametrize("coding", ["fp32", "int8"])
def test_deltas_follow_training_removal_admission_and_expiry(coding, tmp_path):
    rng, ids = np.random.default_rng(0), np.arange(-2, 3000)
    model = lookup_model(6, min_count=2, expire_after=5, optimizer=et.Adam(0.05))
    train(model, rng.choice(ids, 2000))
    model.save(tmp_path / "0")
    et.export(tmp_path / "0", tmp_path / "export", coding)
    predictor, removed = et.Predictor(tmp_path / "export"), 0
    for number in range(1, 6):
        before = contents(model.store["id"])
        train(model, rng.choice(ids, 1000))
        model.store["id"].remove(ids[number::9])
        model.store["id"].assign(ids[number::50], np.full((len(ids[number::50]), 6), number))
        after = contents(model.store["id"])
        model.save(tmp_path / str(number))
        since = tmp_path / str(number - 1) if number % 2 else tmp_path / "export"
        delta = et.export(tmp_path / str(number), tmp_path / "delta", coding, since=since)
        assert delta["removed_keys"] == len(before.keys() - after.keys())
        if coding == "fp32":
            assert delta["keys"] == len(after.items() - before.items()) < len(after)
        removed += delta["removed_keys"]
        predictor.apply(tmp_path / "delta")
        # The open predictor outlasts the files that it began with.
        assert et.export(tmp_path / str(number), tmp_path / "export", coding)["keys"] == len(after)
        whole = et.Predictor(tmp_path / "export")
        assert predictor.steps == whole.steps == 4 + 2 * number
        np.testing.assert_array_equal(rows_in(predictor, ids), rows_in(whole, ids))
        np.testing.assert_array_equal(predictor.predict({"id": ids}), whole.predict({"id": ids}))
        assert_close(
            whole.predict({"id": ids}),
            model.predict({"id": ids}),
            1e-6 if coding == "fp32" else 0.02,
        )
    assert removed > 500


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """Checkpoints 0 to 3, an export of the first, and deltas between them."""
    folder, model = tmp_path_factory.mktemp("chain"), lookup_model(4, optimizer=et.Adam(0.05))
    for number in range(4):
        train(model, np.arange(1000) + 300 * number)
        model.save(folder / str(number))
        out = folder / (f"delta{number}" if number else "export")
        et.export(folder / str(number), out, since=folder / str(number - 1) if number else None)
    return folder


def test_a_delta_out_of_place_is_refused(chain, tmp_path):
    predictor, request = et.Predictor(chain / "export"), {"id": np.arange(2000)}

    def refused(folder, message):
        before = predictor.predict(request)
        with pytest.raises(ValueError, match=message):
            predictor.apply(folder)
        np.testing.assert_array_equal(predictor.predict(request), before)

    refused(
        chain / "delta2",
        "from step 4 to 6, and the model is at step 2: a delta before it is missing",
    )
    refused(chain / "export", "holds an export, not a delta")
    et.export(chain / "1", tmp_path / "int8", "int8", since=chain / "0")
    refused(tmp_path / "int8", "has int8 rows")
    other = et.load(chain / "0")
    other.store["id"].remove([5])
    other.save(tmp_path / "other")
    et.export(chain / "1", tmp_path / "fork", since=tmp_path / "other")
    refused(tmp_path / "fork", "starts from other rows or weights")
    predictor.apply(chain / "delta1")
    refused(chain / "delta1", "applied already")
    predictor.apply(chain / "delta2")
    refused(chain / "delta1", "repeated or out of order")


def test_each_request_sees_one_state_while_deltas_come(chain, tmp_path):
    request = {"id": np.arange(2000)}
    et.export(chain / "0", tmp_path / "back", since=chain / "3")
    deltas = [chain / "delta1", chain / "delta2", chain / "delta3", tmp_path / "back"]
    predictor, states = et.Predictor(chain / "export"), set()
    for delta in deltas:
        states.add(predictor.predict(request).tobytes())
        predictor.apply(delta)
    applying = threading.Thread(target=lambda: [predictor.apply(each) for each in deltas * 40])
    applying.start()
    seen = set()
    while applying.is_alive():
        seen.add(predictor.predict(request).tobytes())
    assert len(states) == 4
    assert len(seen) > 1
    assert seen <= states


@pytest.mark.parametrize("name", ["export", "delta1"])
def test_damage_is_an_error_and_never_a_wrong_score(chain, name, tmp_path):
    copy, request = shutil.copytree(chain / name, tmp_path / name), {"id": np.arange(2000)}

    def score():
        predictor = et.Predictor(copy if name == "export" else chain / "export")
        if name != "export":
            predictor.apply(copy)
        return predictor.predict(request)

    score()
    for path in sorted(copy.iterdir()):
        good = path.read_bytes()
        flipped = bytearray(good)
        flipped[len(good) // 2 : len(good) // 2 + 16] = b"\x7e" * len(
            flipped[len(good) // 2 :][:16]
        )
        for bad in {bytes(flipped), good[:-2], good + b"?", b""} - {good}:
            path.write_bytes(bad)
            with pytest.raises(ValueError, match="damaged"):
                et.inspect(copy)
            if name == "export" or len(bad) != len(good) or len(good) > 4096:
                with pytest.raises(ValueError, match="damaged"):
                    score()
        path.unlink()
        with pytest.raises((ValueError, FileNotFoundError), match=path.name):
            score()
        path.write_bytes(good)
    assert et.inspect(copy)["checksums"] == "verified"


def test_a_manifest_that_lies_under_a_good_checksum_is_refused(chain, tmp_path):
    copy = shutil.copytree(chain / "export", tmp_path / "export")
    text = (copy / "embertide.json").read_text()
    changes = [
        lambda c: c["rows"]["tables"][0].update(slots=2**30),
        lambda c: c["rows"]["tables"][0].update(homes=2**30),
        lambda c: c["rows"]["tables"][0].update(end=2**30),
        lambda c: c["rows"]["tables"].clear(),
        lambda c: c["definition"]["tables"][0].update(dim=400),
        lambda c: c["definition"]["tables"].clear(),
        lambda c: c["network"]["weights"].update(bytes=2**50),
        lambda c: c.update(coding="int4"),
    ]
    for change in changes:
        manifest = json.loads(text)
        change(manifest["content"])
        compact = json.dumps(manifest["content"], sort_keys=True, separators=(",", ":"))
        manifest["checksum"] = xxhash.xxh3_64_hexdigest(compact.encode())
        (copy / "embertide.json").write_text(json.dumps(manifest))
        with pytest.raises(ValueError, match="is damaged, or is from a newer release"):
            et.Predictor(copy)
    (copy / "embertide.json").write_text(json.dumps(json.loads(text) | {"version": 99}))
    with pytest.raises(ValueError, match="format version 99"):
        et.Predictor(copy)


def test_a_refused_export_leaves_the_folder_as_it_was(chain, tmp_path, monkeypatch):
    out = shutil.copytree(chain / "export", tmp_path / "export")
    before = folder_bytes(out)
    model = et.load(chain / "0")
    model.store["id"].assign([7], [[0, 1e5, 0, 0]])
    with pytest.raises(ValueError, match="key 7 in table 'id' has a value that fp16 cannot hold"):
        model.export(out, "fp16")
    with pytest.raises(ValueError, match=r"cannot save a delta .* it holds an export"):
        model.export(out, since=out)
    with pytest.raises(ValueError, match="differ in their features or layers"):
        lookup_model(5).export(tmp_path / "delta", since=out)
    with pytest.raises(ValueError, match="has fp32 rows"):
        model.export(tmp_path / "delta", "int8", since=out)
    with pytest.raises(ValueError, match="has not changed"):
        et.export(chain / "0", tmp_path / "delta", since=out)
    with pytest.raises(ValueError, match="it holds a model"):
        et.export(chain / "0", chain / "0")
    with pytest.raises(ValueError, match="only a model can be exported"):
        et.export(out, tmp_path / "again")
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "embertide._graph.onnx_network", raising=False)
    with pytest.raises(RuntimeError, match=r"pip install 'embertide\[onnx\]'"):
        model.export(tmp_path / "network.onnx", format="onnx")
    assert folder_bytes(out) == before
    assert not list(tmp_path.glob(".*"))


def test_tables_go_to_parquet_and_come_back_as_pretrained_rows(tmp_path):
    ids = np.concatenate([EXTREMES, np.arange(1, 3000)])
    data = et.Dataset({"click": ids % 2, "../a b": ids}, "click", sparse=["../a b"])
    model = et.models.FM(data.schema, 3)
    model.fit(data, verbose=False)
    model.save(tmp_path / "model")
    result = run_json(
        "export", tmp_path / "model", "--out", tmp_path / "tables", "--format", "parquet"
    )
    assert sorted(each.name for each in (tmp_path / "tables").iterdir()) == [
        "..%2Fa%20b.parquet",
        "..%2Fa%20b.wide.parquet",
    ]
    table = pq.read_table(result["files"]["../a b"])
    assert sorted(table["key"].to_pylist()) == sorted(ids.tolist())
    np.testing.assert_array_equal(
        table["vector"].to_pylist(), model.store["../a b"].lookup(table["key"].to_numpy())
    )
    options = {name: et.TableOptions(pretrained=path) for name, path in result["files"].items()}
    again = et.models.FM(data.schema, 3, tables=options)
    for name in model.store:
        assert contents(again.store[name]) == contents(model.store[name])


def test_the_command_writes_deltas_and_onnx_and_inspect_shows_them(chain, tmp_path):
    result = run_json(
        "export",
        chain / "2",
        "--since",
        chain / "export",
        "--out",
        tmp_path / "delta",
        "--memory",
        "400MB",
    )
    assert (result["kind"], result["since_steps"], result["steps"], result["keys"]) == (
        "delta",
        2,
        6,
        1300,
    )
    assert "removed" in run("inspect", tmp_path / "delta").stdout
    assert run_json("export", chain / "2", "--out", tmp_path / "net.onnx")["inputs"] == [
        "embeddings"
    ]
    done = run("export", chain / "2", "--out", tmp_path / "small", "--memory", "10MB")
    assert done.returncode == 1
    assert "--memory must be at least" in done.stderr
