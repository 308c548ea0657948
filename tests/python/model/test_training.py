import json
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from sklearn import metrics
from tensorflow.python.summary.summary_iterator import summary_iterator

import embertide as et
from embertide.features import Label
from helpers import contents, rows_of, run, run_json
from twin import Twin

OTHER_LABELS = "buy,spend,shelf"


def clicks_of(visits, batch_size=64, **options):
    return et.Dataset(visits, "click", batch_size, ignore=OTHER_LABELS, **options)


def small(data, **options):
    return et.models.MLP(data.schema, 4, [16], **options)


@pytest.mark.parametrize(
    ("recipe", "factor"),
    [
        ({"decay": "cosine"}, lambda k: (1 + math.cos(math.pi * k / 50)) / 2),
        (
            {
                "warmup_steps": 10,
                "decay": "polynomial",
                "decay_steps": 30,
                "decay_power": 2,
                "final_rate": 0.1,
            },
            lambda k: (k + 1) / 10 if k < 10 else 0.1 + 0.9 * (1 - min((k - 10) / 30, 1)) ** 2,
        ),
    ],
)
def test_schedules_clipping_l2_and_two_optimizers_match_pytorch(visits, recipe, factor):
    data = clicks_of(visits)
    model = small(
        data, optimizer=et.AdamW(0.01, weight_decay=0.5), table_optimizer=et.SGD(3, l2=0.01)
    )
    batches = list(data)
    twin = Twin(model, batches)
    optimizers = [
        torch.optim.AdamW(twin.weights.values(), 0.01, weight_decay=0.5),
        torch.optim.SGD(twin.tables.values(), 3),
    ]
    schedules = [torch.optim.lr_scheduler.LambdaLR(each, factor) for each in optimizers]
    norms = []
    for batch in batches:
        twin.backward(batch)
        touched = {name: table.grad.coalesce().indices()[0] for name, table in twin.tables.items()}
        for table in twin.tables.values():
            table.grad = table.grad.to_dense()
        norms.append(
            torch.nn.utils.clip_grad_norm_([*twin.weights.values(), *twin.tables.values()], 0.15)
        )
        for name, table in twin.tables.items():
            table.grad[touched[name]] += 0.01 * table.detach()[touched[name]]
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    assert min(norms) < 0.15 < max(norms)
    model.fit(data, clip_norm=0.15, verbose=False, **recipe)
    wanted = twin.scores(clicks_of(visits, shuffle=False))
    np.testing.assert_allclose(model.predict(visits), wanted[:, 0], atol=2e-5)


@pytest.mark.parametrize("memory", [None, "3MB"])
def test_accumulated_batches_are_one_large_batch(visits, memory):
    scores = []
    for size, count in [(300, 1), (100, 3)]:
        data = clicks_of(visits, size, shuffle=False)
        model = small(data, dropout=0.2, optimizer=et.Adagrad(0.1), memory=memory)
        assert model.fit(data, accumulate=count, verbose=False)["steps"] == 11
        scores.append(model.predict(visits))
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_pretrained_and_frozen_tables(visits, tmp_path):
    data = clicks_of(visits)
    rows = np.random.default_rng(0).standard_normal((20, 4), np.float32)
    given = {"key": np.arange(20), "vector": rows}
    tables = {
        "item_id": et.TableOptions(pretrained=given, frozen=True),
        "se*": et.TableOptions(pretrained=given),
    }
    model = small(data, tables=tables)
    before = contents(model.store["item_id"])
    assert (
        before == contents(model.store["seen"]) == {i: row.tobytes() for i, row in enumerate(rows)}
    )
    model.fit(data, verbose=False)
    assert contents(model.store["item_id"]) == before
    assert len(model.store["seen"]) == 30
    assert 0 < np.abs(model.store["seen"].lookup(np.arange(20)) - rows).max() < 0.2

    pq.write_table(visits, tmp_path / "data")
    et.convert(given, tmp_path / "rows.parquet")
    (tmp_path / "job.toml").write_text(
        f'data = "data"\nlabel = "click"\nignore = "{OTHER_LABELS}"\nmodel = "mlp"\nout = "m"\n'
        'batch_size = 64\nhidden = [16]\n[tables.item_id]\npretrained = "rows.parquet"\n'
        'frozen = true\n[tables.seen]\npretrained = "rows.parquet"\n'
    )
    train = ["train", "--config", tmp_path / "job.toml"]
    assert "table 'item_id'" in (error := run(*train).stderr) and "4 values, not 16" in error
    run_json(*train, "--dim", 4)
    assert (et.load(tmp_path / "m").predict(visits) == model.predict(visits)).all()


def test_a_hold_out_by_fraction_or_by_time():
    ids = np.arange(20_000)
    table = pa.table({"y": ids % 2, "id": ids, "ts": (ids * 60).astype("datetime64[s]")})
    data = et.Dataset(table, "y", sparse="id", ignore="ts")
    train, held = (np.ravel(rows_of(part)["id"]) for part in data.split(0.1))
    assert sorted([*train, *held]) == ids.tolist()
    assert len(held) == pytest.approx(2000, rel=0.08)
    assert sorted(np.ravel(rows_of(data.split(0.1)[1], epoch=5)["id"])) == sorted(held)
    result = small(data).fit(data, holdout=0.1, verbose=False)
    assert result["rows"] == result["keys"] == len(train)
    early, late = (
        sorted(np.ravel(rows_of(part)["id"])) for part in data.split(column="ts", at="1970-01-11")
    )
    assert (early, late) == (ids[:14_400].tolist(), ids[14_400:].tolist())


def test_metrics_match_scikit_learn(visits):
    labels = ["click", Label("spend", task="regression"), Label("shelf", task="multiclass")]
    data = et.Dataset(visits, labels, 32, ignore="buy")
    model = et.models.MMoE(data.schema, 4, [16], optimizer=et.Adam(0.01))
    model.fit(data, epochs=6, verbose=False)
    found = model.evaluate(visits, group="user_id")["labels"]
    frame, scores = visits.to_pandas(), model.predict(visits).astype(float)
    users = frame.assign(score=scores[:, 0]).groupby("user_id")
    by_user = [
        (metrics.roc_auc_score(each["click"], each["score"]), len(each)) for _, each in users
    ]
    classes = scores[:, 2:] / scores[:, 2:].sum(1, keepdims=True)
    wanted = {
        "click": {
            "auc": metrics.roc_auc_score(frame["click"], scores[:, 0]),
            "gauc": sum(auc * rows for auc, rows in by_user) / len(frame),
            "logloss": metrics.log_loss(frame["click"], scores[:, 0]),
            "rmse": metrics.root_mean_squared_error(frame["click"], scores[:, 0]),
            "calibration": scores[:, 0].mean() / frame["click"].mean(),
        },
        "spend": {
            "rmse": metrics.root_mean_squared_error(frame["spend"], scores[:, 1]),
            "calibration": scores[:, 1].mean() / frame["spend"].mean(),
        },
        "shelf": {
            "logloss": metrics.log_loss(frame["shelf"], classes),
            "accuracy": (pd.Categorical(frame["shelf"]).codes == classes.argmax(1)).mean(),
        },
    }
    assert found == {name: pytest.approx(each, abs=1e-5) for name, each in wanted.items()}
    assert found["spend"]["rmse"] < 0.4 and found["shelf"]["accuracy"] > 0.95


WATCHED = {
    "epochs": 50,
    "eval_every": 15,
    "patience": 5,
    "plateau_factor": 0.5,
    "plateau_patience": 2,
}


def test_early_stopping_keeps_the_best_model_and_the_rate_drops_on_plateaus(visits, tmp_path):
    train, held = clicks_of(visits).split(0.3)
    model = small(train, optimizer=et.Adam(0.03), memory="4MB", path=tmp_path)
    table, records = model.store["item_id"], []
    result = model.fit(
        train, held, **WATCHED, callbacks=[records.append], log_every=1, verbose=False
    )
    evaluations = [each for each in records if each["event"] == "eval"]
    best = max(evaluations, key=lambda each: each["auc"])
    assert result["stopped_early"] and evaluations[-6] is best
    assert (result["best_step"], result["auc"]) == (best["step"], best["auc"])
    assert (model.evaluate(held)["auc"], model.store.steps) == (best["auc"], best["step"])
    rates = {each["step"]: each["rate"] for each in records if each["event"] == "train"}
    assert [rates[each["step"]] / rates[best["step"]] for each in evaluations[-5:]] == [
        1,
        1,
        0.5,
        0.5,
        0.25,
    ]
    assert len(table) == 30
    assert [path.name for path in tmp_path.iterdir()] == ["embertide-spill"]


def test_the_whole_recipe_resumes_exactly_and_works_from_a_job_file(visits, tmp_path):
    train, held = clicks_of(visits, 32).split(0.3)
    recipe = WATCHED | {"accumulate": 2, "warmup_steps": 20, "decay": "cosine", "clip_norm": 1.0}

    def fit(model, folder, **options):
        return model.fit(
            train,
            held,
            **recipe,
            **options,
            checkpoint_dir=folder,
            checkpoint_every=15,
            log_dir=folder,
            verbose=False,
        )

    def crash(record):
        if record["step"] > 50:
            raise KeyboardInterrupt

    def new():
        return small(
            train,
            batch_norm=True,
            dropout=0.1,
            optimizer=et.Adam(0.03),
            table_optimizer=et.Adam(0.03, l2=1e-4),
        )

    whole = new()
    result = fit(whole, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        fit(new(), tmp_path / "broken", callbacks=[crash])
    resumed = et.load(et.checkpoints(tmp_path / "broken")[-1])
    assert fit(resumed, tmp_path / "broken", resume=True)["steps"] == result["steps"] > 60
    assert (resumed.predict(visits) == whole.predict(visits)).all()
    logs = [
        pd.read_json(tmp_path / name / "history.jsonl", lines=True).query("event == 'eval'")
        for name in ("whole", "broken")
    ]
    assert logs[0][["step", "auc"]].values.tolist() == logs[1][["step", "auc"]].values.tolist()

    pq.write_table(visits, tmp_path / "data")
    job = recipe | {
        "data": "data",
        "label": "click",
        "ignore": OTHER_LABELS,
        "holdout": 0.3,
        "out": "m",
    }
    job |= {"model": "mlp", "dim": 4, "hidden": [16], "batch_norm": True, "dropout": 0.1}
    job |= {"batch_size": 32, "lr": 0.03, "table_l2": 1e-4, "log_dir": "m/logs"}
    (tmp_path / "job.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in job.items()))
    assert run_json("train", "--config", tmp_path / "job.toml")["auc"] == result["auc"]
    assert (et.load(tmp_path / "m").predict(visits) == whole.predict(visits)).all()
    assert (tmp_path / "m" / "logs" / "history.jsonl").exists()
    assert (
        "must be"
        in run("train", "--config", tmp_path / "job.toml", "--log-dir", tmp_path / "m").stderr
    )


def test_history_is_json_lines_and_tensorboard_events_and_a_callback_may_stop(visits, tmp_path):
    data = clicks_of(visits)
    stop = [lambda record: record["step"] == 30]
    result = small(data).fit(
        data, data, 3, log_dir=tmp_path, log_every=10, callbacks=stop, verbose=False
    )
    lines = list(map(json.loads, (tmp_path / "history.jsonl").read_text().splitlines()))
    assert [(each["event"], each["step"]) for each in lines] == [
        ("train", 10),
        ("train", 20),
        ("train", 30),
        ("eval", 30),
        ("epoch", 30),
    ]
    assert np.mean([each["loss"] for each in lines[:3]]) == pytest.approx(result["loss"])
    events = list(summary_iterator(str(next(tmp_path.glob("events.out.tfevents.*")))))
    scalars = {(v.tag, each.step): v.simple_value for each in events for v in each.summary.value}
    assert events[0].file_version == "brain.Event:2"
    assert events[1].session_log.status == events[1].session_log.START
    assert scalars["train/loss", 20] == pytest.approx(lines[1]["loss"])
    assert scalars["eval/auc", 30] == pytest.approx(result["auc"])


def test_a_decayed_rate_stops_ftrl_and_does_not_shrink_it(visits):
    data = clicks_of(visits)
    model = et.models.LR(data.schema)
    model.fit(data, max_steps=30, decay="cosine", decay_steps=20, verbose=False)
    scores = model.predict(visits)
    model.fit(data, decay="cosine", decay_steps=20, resume=True, verbose=False)
    assert scores.std() > 0.02
    np.testing.assert_allclose(model.predict(visits), scores, atol=1e-5)


def test_bad_evaluation_data_loses_no_training(visits, tmp_path):
    data = clicks_of(visits)
    bad = visits.set_column(0, "click", visits["user_id"])
    with pytest.raises(ValueError, match="a label must be"):
        small(data).fit(data, bad, checkpoint_dir=tmp_path, verbose=False)
    result = et.load(tmp_path).fit(data, visits, resume=True, verbose=False)
    assert (result["steps"], result["samples_per_second"]) == (50, 0)
    assert result["auc"] == small(data).fit(data, visits, verbose=False)["auc"]


def test_a_diverging_step_changes_nothing(visits):
    data = clicks_of(visits)
    graph = et.Graph(data.schema)
    x = graph.batch_norm(graph.embeddings())
    model = et.Model(graph.output(graph.linear(graph.activation(x, "log"), 1)))
    before = model._inner.core.weights()
    with pytest.raises(ValueError, match="diverged at step 1"):
        model.fit(data, verbose=False)
    assert all((value == before[name]).all() for name, value in model._inner.core.weights().items())
    with pytest.raises(ValueError, match="patience needs data to evaluate on"):
        model.fit(data, patience=1)
