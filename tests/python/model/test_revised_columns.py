"""Trained models that gain features and lose them."""

import json

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
from embertide._base.face import inner
from embertide._tools.training.named_model import MODELS
from embertide.features import Buckets, Cross, Ids, Number
from helpers import contents
from served import assert_close

IDS, NUMBERS = ["item", "seen", "shop", "user"], ["age", "price"]
OLD = ["click", *IDS, *NUMBERS]
NO_NUMBERS_ALONE = {"fm", "deepfm", "dlrm", "din"}


@pytest.fixture(scope="module")
def log():
    """Most of the label follows from `place`, `score` and `taste`, which models get later."""
    rng, rows = np.random.default_rng(0), 4000
    ids = {name: rng.integers(0, 12, rows) for name in ("item", "place", "shop", "user")}
    numbers = {name: rng.standard_normal(rows) for name in ("age", "price", "score")}
    taste = rng.standard_normal((rows, 3))
    logit = np.sin(ids["item"]) + numbers["age"] / 2
    logit += 2 * np.cos(ids["place"] * 2) + 1.5 * numbers["score"] + 1.5 * taste[:, 1]
    seen = [rng.integers(0, 12, size).tolist() for size in rng.integers(0, 4, rows)]
    click = rng.random(rows) < 1 / (1 + np.exp(-logit))
    return pa.table({"click": click, **ids, **numbers, "seen": seen, "taste": taste.tolist()})


def data_of(table, **options):
    return et.Dataset(table, "click", 100, threads=1, **options)


def made(kind, schema, **options):
    small = {} if kind == "lr" else {"dim": 4, "optimizer": et.Adam(0.01)}
    small |= {} if kind in ("lr", "fm") else {"hidden": [32, 16]}
    small |= {"history": {"seen": "item"}} if kind == "din" else {}
    return MODELS[kind](schema, threads=1, seed=1, **small | options)


def saved(folder, kind, table, columns=OLD, **options):
    data = data_of(table.select(columns), sparse=[name for name in columns if name in IDS])
    model = made(kind, data.schema, **options)
    model.fit(data, verbose=False)
    model.save(folder)
    return model


def revised(folder, data=None, **options):
    return et.revise(folder, data, threads=1, verbose=False, **options)


def check_joins(folder, old, table, columns, **new):
    """No score changes, whether or not the new ids have rows, and yet the column is learned."""
    data = data_of(table.select(columns), **new)
    model = revised(folder, data)
    for name in set(model.store) - set(old.store):
        model.store[name].lookup(np.arange(12))
    assert_allclose(model.predict(table), old.predict(table), atol=2e-6)
    assert old.predict(table).std() > 1e-5
    model.fit(data, epochs=2, verbose=False)
    column = columns[-1]
    shuffled = table.set_column(table.column_names.index(column), column, table[column][::-1])
    assert model.evaluate(table)["auc"] > model.evaluate(shuffled)["auc"] + 0.06
    return model


@pytest.mark.parametrize("kind", MODELS)
def test_new_columns_change_no_score_and_are_then_learned(log, kind, tmp_path):
    model, columns = saved(tmp_path, kind, log), list(OLD)
    for role, column in [("sparse", "place"), ("dense", "score"), ("dense", "taste")]:
        columns.append(column)
        model = check_joins(tmp_path, model, log, columns, **{role: column})
        model.save(tmp_path)
    model.export(tmp_path.parent / f"{kind}-export", "fp32")
    assert_close(et.Predictor(tmp_path.parent / f"{kind}-export").predict(log), model.predict(log))


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_gets_its_first_number_or_its_first_id(log, kind, tmp_path):
    model = saved(tmp_path, kind, log, ["click", *IDS])
    check_joins(tmp_path, model, log, ["click", *IDS, "score"], dense="score")
    if kind not in NO_NUMBERS_ALONE:
        model = saved(tmp_path, kind, log, ["click", *NUMBERS])
        check_joins(tmp_path, model, log, ["click", *NUMBERS, "place"], sparse="place")


@pytest.mark.parametrize("kind", sorted(MODELS.keys() - {"autoint"}))
def test_the_network_becomes_the_one_made_for_the_new_columns(log, kind, tmp_path):
    saved(tmp_path, kind, log)
    data = data_of(log.drop_columns(["shop", "taste"]), sparse="place", dense="score")
    model = revised(tmp_path, data, ignore="price")
    assert model.summary() == made(kind, model.schema).summary()


@pytest.mark.parametrize("gone", [["shop"], ["seen"], ["item"], IDS, ["seen", "shop", "user"]])
@pytest.mark.parametrize("kind", MODELS)
def test_dropped_ids_count_as_unknown_ones_did(log, kind, gone, tmp_path):
    old = saved(tmp_path, kind, log)
    model, rest = revised(tmp_path, ignore=gone), log.select(OLD).drop_columns(gone)
    assert set(model.schema.sparse) == set(IDS) - set(gone)
    assert not {"shop", "shop.wide"} & set(model.store) or "shop" not in gone
    blank = rest
    for name in gone:
        blank = blank.append_column(name, pa.nulls(len(log), log[name].type))
    # Cross layers have a bias for each value, which goes with it.
    assert_allclose(model.predict(rest), old.predict(blank), atol=0.2 if kind == "dcn" else 2e-6)
    assert model.fit(data_of(rest), verbose=False)["loss"] < 0.75


@pytest.mark.parametrize("gone", [["price"], NUMBERS])
@pytest.mark.parametrize("kind", sorted(MODELS.keys() - {"dcn"}))
def test_dropped_numbers_count_as_their_means_did(log, kind, gone, tmp_path):
    old, flat = saved(tmp_path, kind, log), log.drop_columns(gone)
    for each in inner(old.schema).dense:
        if each["name"] in gone:
            flat = flat.append_column(each["name"], [np.full(len(log), each["mean"][0])])
    model = revised(tmp_path, ignore=gone)
    assert_allclose(model.predict(log.drop_columns(gone)), old.predict(flat), atol=2e-6)


def test_all_else_carries_over(log, tmp_path):
    """With a column that is always missing, training goes on as it would have without it."""
    old = saved(tmp_path, "deepfm", log, batch_norm=True, min_count=300, expire_after=50)
    table = log.select(OLD).append_column("new", pa.nulls(len(log), pa.int64()))
    model = revised(tmp_path, data_of(table, sparse="new"))
    for each in (old, model):
        each.fit(data_of(table, shuffle=False), max_steps=10, verbose=False)
    assert_allclose(model.predict(table), old.predict(table), atol=1e-4)
    assert model.store.steps == old.store.steps == 50


def test_declared_features_join_and_go_with_their_columns(log, tmp_path):
    old = saved(tmp_path, "deepfm", log)
    features = [
        Buckets("age", quantiles=4),
        Cross(["age.bucket", "user"]),
        Ids("place", table="item"),
        Number("price", name="raw price", standardise=False),
    ]
    data = data_of(log.select([*OLD, "place"]), features=features)
    model = revised(tmp_path, data)
    assert_allclose(model.predict(log), old.predict(log), atol=2e-6)
    assert contents(model.store["item"]) == contents(old.store["item"])
    model.fit(data, verbose=False)
    assert model.evaluate(log)["auc"] > old.evaluate(log)["auc"] + 0.06
    model.save(tmp_path)
    assert revised(tmp_path, data).schema == model.schema
    model = revised(tmp_path, ignore=["age", "item"])
    assert set(model.schema.sparse) == {"seen", "shop", "user", "place"}
    assert model.schema.dense == ("price", "raw price") and "item" in model.store


def test_a_model_made_with_no_flags(log, tmp_path):
    """Its numbers have bins too, which go with their columns."""
    et.train(log.select(OLD), tmp_path, label="click", threads=1, verbose=False)
    old = et.load(tmp_path)
    assert any(name.startswith("price") for name in old.schema.sparse)
    check_joins(tmp_path, old, log, [*OLD, "place"], sparse="place")
    later = log.select([*OLD, "score"]).drop_columns(["price", "shop"])
    changes = {"init_from": tmp_path, "dense": "score", "ignore": "price,shop"}
    et.train(later, tmp_path, label="click", threads=1, verbose=False, **changes)
    model = et.load(tmp_path)
    assert not any(name.startswith(("price", "shop")) for name in model.store)
    assert model.evaluate(later)["auc"] > old.evaluate(log)["auc"] + 0.03


def test_a_graph_of_ones_own_whose_layers_cannot_grow(log, tmp_path):
    data = data_of(log.select(OLD), sparse=IDS)
    graph = et.Graph(data.schema)
    x = graph.layer_norm(graph.concat([graph.embeddings(dim=4), graph.dense()]))
    hidden = graph.linear(x, 8, "relu")
    graph.output(graph.linear(hidden, 1), hidden=hidden)
    old = et.Model(graph, optimizer=et.Adam(0.02))
    old.fit(data, verbose=False)
    old.save(tmp_path)
    check_joins(tmp_path, old, log, [*OLD, "place"], sparse="place").save(tmp_path)
    assert revised(tmp_path, ignore="shop").predict(log, output="hidden").shape == (len(log), 8)
    with pytest.raises(ValueError, match="--hidden does not apply to the graph"):
        revised(tmp_path, hidden=[4])


def test_a_folder_of_the_first_release(request):
    fixtures = request.config.rootpath / "tests" / "fixtures" / "format-1"
    table = pytest.importorskip("pyarrow.parquet").read_table(fixtures / "rows.parquet")
    table = table.append_column("new", [np.arange(len(table)) % 3])
    data = et.Dataset(table, "click", 16, sparse="new")
    model = revised(fixtures / "checkpoint", data, lr=0.001, expire_after=1000, min_count=1)
    wanted = json.loads((fixtures / "expected.json").read_text())["checkpoint"]
    assert_allclose(model.predict(table), wanted, atol=2e-6)
    model.fit(data, verbose=False)
    assert_array_equal(sorted(contents(model.store["new"])), [0, 1, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dense": "shop"}, "'shop' is given as dense, .* drop it in one run"),
        ({"features": [Ids("shop", dim=8)]}, "not made with this ids of 'shop'.* a new name"),
        ({"ignore": [*IDS, *NUMBERS]}, "none of the features"),
    ],
)
def test_what_cannot_change_is_refused(log, options, message, tmp_path):
    saved(tmp_path, "mlp", log)
    with pytest.raises(ValueError, match=message):
        revised(tmp_path, data_of(log.select(OLD), **options))
