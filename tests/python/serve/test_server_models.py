"""The server with models that recommend, or that carry side tables."""

import numpy as np
import pytest

import embertide as et
from event_logs import events_of, walks
from helpers import wait_for
from servers import serving

LARGE = 2**62  # a double would run these ids together


def test_it_recommends_as_the_predictor_does_also_after_a_delta(tmp_path):
    lists = {user: [LARGE + item for item in items] for user, items in walks(100, 30).items()}
    events = events_of(lists)
    model = et.models.TwoTower(events.schema, 8, threads=1)
    model.fit(events, epochs=1, verbose=False)
    model.export(first := tmp_path / "live" / "1-export")
    predictor, history = et.Predictor(first), [*lists[1001][:3], 7]

    def check(asked, **meant):
        answer, wanted = server.get("/recommend", asked), predictor.recommend(**asked | meant)
        assert answer["items"] == wanted["item"].to_pylist() != []
        assert answer["scores"] == wanted["score"].to_pylist()
        return answer

    with serving(tmp_path / "live") as server:
        before = check({"user": 1000, "k": 4})
        check({"history": history})
        check({"user": "nobody"})
        check({"user": 1000, "history": list(map(str, history)), "allowed": lists[1002] + [5]})
        assert len(check({}, history=[])["items"]) == 10
        texts = server.get("/recommend", {"user": 1000, "k": 4, "ids_as_text": True})["items"]
        assert texts == list(map(str, before["items"]))
        metrics = server.metrics()
        assert (metrics["ids_total", "history"], metrics["unknown_ids_total", "history"]) == (8, 2)
        assert (metrics["ids_total", "user"], metrics["unknown_ids_total", "user"]) == (4, 1)
        assert server.log.count("popular items") == 1
        for route, asked, cause in [
            ("/recommend", {"k": 0}, "k must be"),
            ("/recommend", {"user": 0.5}, "no id"),
            ("/recommend", {"history": [[1]]}, "$.history[0]"),
            ("/predict", {"rows": [{"item": 1}]}, "ask /recommend"),
        ]:
            status, answer = server.call(route, asked)
            assert status == 400 and cause in answer["error"]
        assert server.get("/v2/models/model")["inputs"] == []
        model.fit(events, epochs=1, verbose=False)
        model.save(tmp_path / "model")
        et.export(tmp_path / "model", delta := tmp_path / "live" / "2-delta", since=first)
        predictor.apply(delta)
        wait_for(lambda: server.get("/recommend", {})["revision"].startswith("2-"))
        assert check({"user": 1000, "k": 4})["scores"] != before["scores"]


@pytest.mark.parametrize("kind", [et.models.TwoTower, et.models.SASRec])
def test_an_export_with_side_tables_recommends_as_its_model_does(tmp_path, kind):
    rng, unseen = np.random.default_rng(0), 1002  # only the side table names it
    lists = {user: (rng.permutation(10)[:5] * 4 + user % 4).tolist() for user in range(200)}
    items = {"item": [*range(40), unseen], "genre": [f"g{i % 4}" for i in [*range(40), 2]]}
    users = {"user": list(range(150)), "age": rng.uniform(18, 80, 150)}
    events = events_of(lists, join=[items, users], batch_size=32)
    model = kind(events.schema, 16, threads=1)
    model.fit(events, epochs=6, verbose=False)
    model.export(tmp_path / "served")
    predictor = et.Predictor(tmp_path / "served")
    assert predictor.recommend(k=3) == model.recommend(k=3)
    # Its genre alone puts it ahead of the other genres' items.
    assert unseen in predictor.recommend(user=2, k=12)["item"].to_pylist()
    assert unseen not in predictor.recommend(user=1, k=5)["item"].to_pylist()
    with serving(tmp_path / "served") as server:
        for asked in [
            {"user": 2, "k": 12},
            {"user": 199},  # whom the side table lacks
            {"user": 7, "history": [unseen, 6]},
            {"history": [2, 6], "allowed": [unseen, 3]},
        ]:
            answer, wanted = server.get("/recommend", asked), model.recommend(**asked)
            assert predictor.recommend(**asked) == wanted
            assert answer["items"] == wanted["item"].to_pylist() != []
            assert answer["scores"] == wanted["score"].to_pylist()


def test_joined_columns_are_filled_in_and_a_replaced_export_is_taken(tmp_path):
    ids = np.arange(400) % 20
    items = {"item": np.arange(20), "price": np.arange(20) ** 0.5}
    log = {"click": ids > 9, "item": ids, "hour": np.arange(400) / 17}
    data = et.Dataset(log, "click", 100, sparse="item", join=items)
    model = et.models.MLP(data.schema, 4, [8], threads=1)
    rows = [{"item": 3, "hour": 1}, {"item": 19, "hour": 2}]

    def trained():
        model.fit(data, epochs=1, verbose=False)
        model.export(tmp_path / "served")
        return pytest.approx(model.predict(rows), abs=1e-6)

    wanted = trained()
    with serving(tmp_path / "served") as server:
        inputs = server.get("/v2/models/model/versions/1")["inputs"]
        assert {each["name"] for each in inputs} == {"item", "hour"}
        for _ in range(2):
            first = server.get("/predict", {"rows": rows})
            assert first["scores"] == wanted
        given = server.get("/predict", {"rows": [row | {"price": 40} for row in rows]})
        assert given["scores"] != wanted
        assert server.call("/recommend", {})[0] == 400
        wanted = trained()
        wait_for(lambda: server.get("/predict", {"rows": []})["revision"] != first["revision"])
        assert server.get("/predict", {"rows": rows})["scores"] == wanted != first["scores"]
