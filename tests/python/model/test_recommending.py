import pickle

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import embertide as et
from embertide._model.retrieval import retriever, shelf
from event_logs import as_table, by_first, cut, events_of, walks
from helpers import run, run_json

LISTS = walks(200, 400)


@pytest.fixture(scope="module")
def model():
    events = events_of(LISTS, history_length=5, batch_size=32)
    model = et.models.TwoTower(events.schema, 16, optimizer=et.Adam(0.01))
    model.fit(events, epochs=5, verbose=False)
    return model


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    model.save(folder := tmp_path_factory.mktemp("saved"))
    return folder


def catalogue(model):
    table = model.item_vectors()
    return np.array(table["item"]), np.array(table["vector"].to_pylist(), np.float32)


def user_rows(lists):
    histories = [items[-5:] for items in lists.values()]
    return {"user": list(lists), "item_history": histories, "item": [500] * len(lists)}


def plain_top(model, lists, k, allowed=None):
    ids, vectors = catalogue(model)
    scores = model.predict(user_rows(lists), output="user") @ vectors.T
    return {
        user: [
            i for i in ids[np.argsort(-row)].tolist() if i not in seen and i in (allowed or [i])
        ][:k]
        for (user, seen), row in zip(lists.items(), scores, strict=True)
    }


def popular(k, seen=()):
    ids, counts = np.unique(np.concatenate(list(LISTS.values())), return_counts=True)
    return [i for i in ids[np.argsort(-counts, kind="stable")].tolist() if i not in seen][:k]


@pytest.mark.parametrize("small_blocks", [False, True])
def test_recommendations_are_the_best_unseen_items(model, small_blocks, monkeypatch):
    if small_blocks:
        monkeypatch.setattr(shelf, "BLOCK_BYTES", 64 * 50)
        monkeypatch.setattr(retriever, "GROUP_RESULTS", 300)
    table = model.recommend(k=7)
    assert table.column_names == ["user", "rank", "item", "score"]
    assert by_first(table) == plain_top(model, LISTS, 7)
    assert set(map(tuple, by_first(table, "rank").values())) == {tuple(range(1, 8))}
    earlier, allowed = cut(LISTS, slice(2)), list(range(500, 900, 3))
    found = model.recommend(as_table(earlier), 4, allowed=allowed)
    assert by_first(found) == plain_top(model, earlier, 4, allowed)


def test_one_user_is_served_by_id_by_history_or_with_what_is_popular(model, caplog):
    every = by_first(model.recommend())
    assert by_first(model.recommend(user="1003")) == {"1003": every[1003]}
    history = LISTS[1003]
    wanted = plain_top(model, {-1: history}, 10)[-1]
    assert model.recommend(history=[*history, "unheard of"])["item"].to_pylist() == wanted
    assert "popular" not in caplog.text
    assert model.recommend(user=-1)["item"].to_pylist() == popular(10)
    assert "popular items are recommended" in caplog.text
    assert len(model.recommend(history=history, k=1000)) == len(catalogue(model)[0]) - len(history)
    for wrong in (
        {"history": "abc"},
        {"history": [[1]]},
        {"user": 1.5},
        {"k": 0},
        {"allowed": [-9]},
    ):
        with pytest.raises((ValueError, TypeError)):
            model.recommend(**wrong)
    with pytest.raises(ValueError, match="use recommend"):
        model.predict(user_rows(LISTS))


def test_similar_items_have_the_largest_cosines(model):
    ids, vectors = catalogue(model)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, 1e-5)
    cosines = vectors @ vectors.T - 9 * np.eye(len(ids))
    table = model.similar(3)
    assert table.column_names == ["item", "rank", "similar", "score"]
    wanted = ids[np.argsort(-cosines)[:, :3]].tolist()
    assert by_first(table, "similar") == dict(zip(ids.tolist(), wanted, strict=True))
    np.testing.assert_allclose(table["score"], -np.sort(-cosines)[:, :3].ravel(), atol=1e-5)


def test_metrics_match_a_plain_computation(model):
    history = cut(LISTS, slice(2))
    later = {user: [*items[1:5], items[3], 5][: 1 + user % 6] for user, items in LISTS.items()}
    later[7] = popular(2)
    new = {user: set(items) - set(history.get(user, ())) for user, items in later.items()}
    new = {user: items for user, items in new.items() if items}

    def metrics(top):
        gains = 1 / np.log2(np.arange(3) + 2)
        hits = {user: np.isin(top[user], list(items)) for user, items in new.items()}
        return {
            "recall": np.mean([hits[user].sum() / len(new[user]) for user in new]),
            "ndcg": np.mean([hits[u] @ gains / gains[: len(new[u])].sum() for u in new]),
            "coverage": len({i for user in new for i in top[user]}) / len(catalogue(model)[0]),
        }

    found = model.evaluate(as_table(later), history=as_table(history), k=3)
    wanted = metrics(plain_top(model, history, 3) | {7: popular(3)})
    assert {name: found[name] for name in wanted} == pytest.approx(wanted)
    baseline = {user: popular(3, history.get(user, ())) for user in new}
    assert found["popularity"] == pytest.approx(metrics(baseline))
    assert (found["users"], found["users_without_history"]) == (len(new), 1)
    with pytest.raises(ValueError, match="in its user's history already"):
        model.evaluate(as_table(LISTS))
    for question in ({"group": "user"}, {"by": "user"}, {"baseline": model}):
        with pytest.raises(ValueError, match="for a model that ranks"):
            model.evaluate(as_table(later), **question)


def test_an_approximate_search_reports_the_recall_that_it_has(model):
    exact, table = by_first(model.recommend()), model.recommend(approximate=True)
    found = by_first(table)
    recall = np.mean([len({*found[user]} & {*exact[user]}) / 10 for user in exact])
    assert 0.9 < recall < 1
    assert float(table.schema.metadata[b"index_recall"]) == pytest.approx(recall, abs=0.02)
    assert not any({*found[user]} & {*LISTS[user]} for user in LISTS)


def test_a_predictor_tunes_its_index_for_each_k(model, tmp_path):
    model.export(tmp_path)
    used, fresh = et.Predictor(tmp_path), et.Predictor(tmp_path)
    used.recommend(k=1, approximate=True)
    found, wanted = (each.recommend(k=100, approximate=True) for each in (used, fresh))
    assert found.equals(wanted, check_metadata=True)


def test_exports_deltas_and_pickles_recommend_the_same(model, tmp_path):
    wanted = model.recommend()
    model.export(tmp_path / "export")
    predictor = et.Predictor(tmp_path / "export")
    later = pickle.loads(pickle.dumps(model))
    for each in (predictor, later):
        assert each.recommend() == wanted
    later.fit(events_of(walks(50, 450, seed=5)), epochs=1, verbose=False)
    later.export(tmp_path / "delta", since=tmp_path / "export")
    predictor.apply(tmp_path / "delta")
    assert predictor.recommend() == later.recommend()
    assert len(by_first(later.recommend())) == 50

    et.export(tmp_path / "export", tmp_path / "tables", format="parquet")
    assert pq.read_table(tmp_path / "tables" / "item_vectors.parquet")["vector"].to_pylist() == (
        model.item_vectors()["vector"].to_pylist()
    )


@pytest.mark.parametrize("kind", [et.models.TwoTower, et.models.SASRec])
def test_the_towers_run_in_onnx(kind, tmp_path):
    events = events_of(LISTS, history_length=5)
    (model := kind(events.schema, 8)).fit(events, epochs=1, verbose=False)
    model.export(tmp_path / "export")
    et.export(tmp_path / "export", tmp_path / "towers.onnx", format="onnx")
    rows = user_rows(cut(LISTS, slice(3, None)))
    inputs = et.Predictor(tmp_path / "export").network_inputs(rows)
    session = onnxruntime.InferenceSession(tmp_path / "towers.onnx")
    for name in ("user", "item"):
        (found,) = session.run([f"{name}.output"], inputs)
        np.testing.assert_allclose(found, model.predict(rows, output=name), atol=1e-4)


def test_the_commands(tmp_path):
    named = {f"=u{user}": [f"i{item}" for item in items] for user, items in walks().items()}
    for name, part in {"events": slice(-1), "later": slice(-1, None)}.items():
        pyarrow.csv.write_csv(as_table(cut(named, part)), tmp_path / f"{name}.csv")
    events, later, model = (tmp_path / name for name in ("events.csv", "later.csv", "model"))
    flags = "--model sasrec --user user --item item --time ts --dim 16 --epochs 10 --lr 0.02"
    trained = run_json("train", events, *flags.split(), "--eval", later, "--out", model)
    scores = run_json("evaluate", model, later, "--history", events)
    assert scores["recall"] == trained["recall"] > 0.9
    assert "popular" in run("evaluate", model, later, "--k", 3).stdout

    (allowed := tmp_path / "allowed.txt").write_text("i500\ni501\ni502\n")
    run_json(
        "recommend", model, events, "--k", 2, "--allowed", allowed, "--out", tmp_path / "a.csv"
    )
    table = pyarrow.csv.read_csv(tmp_path / "a.csv")
    assert {*table["item"].to_pylist()} == {"i500", "i501", "i502"}
    assert table["user"][0].as_py().startswith("'=u")
    run_json("similar", model, "--out", tmp_path / "b.parquet")
    assert pq.read_table(tmp_path / "b.parquet") == et.load(model).similar()
    with pytest.raises(ValueError, match=r"events\.csv"):
        et.recommend(model, events, out=events)
    with pytest.raises(ValueError, match="--label does not apply"):
        et.train(events, model, model="sasrec", user="user", item="item", label="ts")
    with pytest.raises(ValueError, match="needs --item"):
        et.train(pa.table({"user": [1]}), model, model="sasrec", user="user")


@pytest.mark.parametrize("job", [et.recommend, et.similar])
def test_the_allowed_items_are_not_overwritten(saved, job, tmp_path):
    (allowed := tmp_path / "stock.csv").write_text(
        text := "item\n" + "\n".join(map(str, popular(5)))
    )
    with pytest.raises(ValueError, match="would overwrite the input"):
        job(saved, out=allowed, allowed=allowed)
    assert allowed.read_text() == text


def test_the_jobs_take_events_in_memory(model, saved, tmp_path):
    earlier, later = (as_table(cut(LISTS, part)).to_pandas() for part in (slice(2), slice(2, 4)))
    et.recommend(saved, earlier, out=(out := tmp_path / "out.parquet"), k=3)
    assert pq.read_table(out) == model.recommend(earlier, 3)
    assert et.evaluate(saved, later, history=earlier) == model.evaluate(later, history=earlier)


def test_no_events_do_not_stand_for_those_of_training(saved, tmp_path):
    empty, out = as_table(LISTS)[:0], tmp_path / "out.parquet"
    with pytest.raises(ValueError, match=r"no (rows|events)"):
        et.recommend(saved, empty, out=out)
    with pytest.raises(ValueError, match=r"no (rows|events)"):
        et.evaluate(saved, as_table(walks(9, seed=3)), history=empty)
