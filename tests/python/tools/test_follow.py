"""`train --follow`, against ordinary runs over the same files."""

import concurrent.futures
import contextlib
import errno
import gzip
import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
from embertide._base.face import inner
from embertide._model.checkpoints import manifest
from embertide._model.fit.stop import StopRequest
from embertide._model.record import record_of
from embertide._serve.published import Published
from embertide._serve.revisions import entries
from embertide._tools.following import arrivals, publisher, run
from helpers import COMMAND, run_json, wait_for

SMALL = {"label": "click", "sparse": "user,item", "batch_size": 50, "threads": 1, "epochs": 1}
SMALL |= {"model": "mlp", "hidden": [8], "dim": 4, "verbose": False}
HEADER = b"click,user,item,price\n"


def table_of(seed, rows=200):
    rng = np.random.default_rng(seed)
    user, item, price = rng.integers(0, 300, rows), rng.integers(0, 20, rows), rng.random(rows)
    click = (rng.random(rows) < 0.2 + item / 40).astype(int)
    return pa.table({"click": click, "user": user, "item": item, "price": price.round(3)})


def lines_of(seed, rows=200):
    cells = zip(*table_of(seed, rows).to_pydict().values(), strict=True)
    return "".join(",".join(map(str, each)) + "\n" for each in cells).encode()


PROBE = table_of(99)


def scores_of(folder):
    return et.load(folder).predict(PROBE)


def in_turn(files, out, probe=PROBE, **options):
    """The scores after an ordinary run on each."""
    for place, file in enumerate(files):
        et.train(file, out, **SMALL | options, init_from=out if place else None)
    return et.load(out).predict(probe)


def progress_of(folder):
    with contextlib.suppress(OSError, ValueError):
        return manifest(str(folder))["progress"]
    return {"job": {"rows": 0}}


@pytest.fixture
def logs(tmp_path, monkeypatch):
    for name, seconds in [("QUIET_SECONDS", 0.1), ("LOCAL_PAUSE", 0.02), ("REMOTE_PAUSE", 0.05)]:
        monkeypatch.setattr(arrivals, name, seconds)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def following(logs, monkeypatch):
    """Runs a job until the block ends. What it yields waits for a count of saved rows."""

    @contextlib.contextmanager
    def job(data="logs", **options):
        def until(rows):
            wait_for(lambda: future.done() or progress_of("model")["job"]["rows"] >= rows)
            assert not future.done(), future.result()

        stop = StopRequest()
        monkeypatch.setattr(run, "StopRequest", lambda: stop)
        with concurrent.futures.ThreadPoolExecutor() as thread:
            future = thread.submit(et.train, data, "model", follow=True, **SMALL | options)
            try:
                yield until
            finally:
                stop._receive(signal.SIGTERM)
                monkeypatch.setattr(run, "StopRequest", StopRequest)
            with pytest.raises(SystemExit):
                future.result()

    return job


def test_files_are_scored_trained_on_and_published_as_they_land(logs, following):
    options = {"expire_after": 6, "dropout": 0.2, "batch_size": 200}
    live = None
    with following(publish="live", publish_every=0, log_dir="log", **options) as until:
        for day in range(12):
            pq.write_table(table_of(day), logs / f"{day:02}.parquet")
            until(200 * day + 200)
            live = live or Published(wait_for(lambda: entries("live") and "live"))
            while live.current.predictor.steps <= day:
                wait_for(live.refresh)
    files = sorted(logs.iterdir())
    in_turn(files[:-1], "wanted", **options)
    before = et.load("wanted").evaluate(files[-1])
    et.train(files[-1], "wanted", init_from="wanted", **SMALL | options)
    assert_array_equal(scores_of("model"), scores_of("wanted"))
    live.refresh()
    for each in (live, Published("live")):
        assert_array_equal(each.current.predictor.predict(PROBE), scores_of("wanted"))
        assert each.refusals == 0
        assert record_of(inner(each.current.predictor))["census"]["rows"] >= 200
    assert sum(rows for _, rows, _ in progress_of("model")["record"]["losses"]) == 2400
    assert [each.whole for each in entries("live")][:3] == [True, False, False]
    records = list(map(json.loads, (logs.parent / "log/history.jsonl").read_text().splitlines()))
    assert [each["file"] for each in records] == [f"logs/{each.name}" for each in files]
    assert [records[-1][x] for x in ("auc", "logloss")] == [before[x] for x in ("auc", "logloss")]


def test_progressive_metrics_allow_for_thinned_negatives(logs):
    pq.write_table(table_of(0, 20_000), logs / "a.parquet")
    et.train("logs", "first", **SMALL, negative_rate=0.3, lr=0.01)
    pq.write_table(table_of(1, 40_000), logs / "b.parquet")
    options = {"init_from": "first", "lr": 1e-9, "batch_size": 40_000, "log_dir": "log"}
    et.train("logs", "model", follow=True, max_steps=1, **SMALL | options)
    record = json.loads((logs.parent / "log/history.jsonl").read_text())
    wanted = et.load("first").evaluate(logs / "b.parquet")
    assert record["file"] == "logs/b.parquet"
    for name in ("auc", "logloss", "calibration"):
        assert_allclose(record[name], wanted[name], atol=0.02)


def test_kills_change_no_bit(logs):
    for day in range(3):
        (logs / f"{day}.csv").write_bytes(HEADER + lines_of(day, 3000))
    et.train(logs / "0.csv", "first", **SMALL)
    command = [*COMMAND, "train", "logs", "--label", "click", "--out", "model", "--follow"]
    command += ["--init-from", "first", "--batch-size", "20", "--threads", "1"]
    command += ["--checkpoint-every", "7", "--publish", "live", "--publish-every", "0"]
    for rows, number in [(500, signal.SIGKILL), (3500, signal.SIGKILL), (6000, signal.SIGTERM)]:
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
            wait_for(lambda r=rows: job.poll() or progress_of("model")["job"]["rows"] >= r, 120)
            job.send_signal(number)
            told = job.stderr.read()
        assert job.returncode in (-signal.SIGKILL, 128 + signal.SIGTERM), told
    for day, start in [(1, "first"), (2, "wanted")]:
        et.train(logs / f"{day}.csv", "wanted", init_from=start, **SMALL | {"batch_size": 20})
    assert "resuming after step" in told and "logs/2.csv: " in told
    assert_array_equal(scores_of("model"), scores_of("wanted"))
    assert_array_equal(Published("live").current.predictor.predict(PROBE), scores_of("wanted"))
    assert not [name for name in os.listdir("live") if name.startswith(".")]


def test_a_file_waits_for_its_writer(logs, following):
    rest = lines_of(1)
    with following() as until:
        with (logs / "a.csv").open("wb", buffering=0) as open_file:
            open_file.write(HEADER + lines_of(0))
            (logs / "b.csv").write_bytes(HEADER + rest[:-3])
            (logs / "c.csv.part").write_bytes(HEADER + rest)
            (logs / "empty.csv").touch()
            time.sleep(0.7)
            assert progress_of("model")["job"]["rows"] == 0
            open_file.write(lines_of(2))
        until(400)
        with (logs / "b.csv").open("ab") as file:
            file.write(rest[-3:])
        until(600)
    assert_array_equal(scores_of("model"), in_turn([logs / "a.csv", logs / "b.csv"], "wanted"))


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_rows_count_once_as_files_grow_move_and_are_replaced(logs, following, packed):
    def add(name, content):
        with (logs / name).open("ab") as file:
            file.write(packed(content))

    with following(skip_bad_rows=True) as until:
        add("now.log", HEADER + lines_of(0) + b"1,2\nx,1,1,1\n")
        until(200)
        add("now.log", lines_of(1))
        until(400)
    add("now.log", lines_of(2))
    os.rename(logs / "now.log", logs / "old.log")
    add("now.log", HEADER + lines_of(3))
    with following(skip_bad_rows=True) as until:
        until(800)
        os.utime(logs / "old.log")
        time.sleep(0.4)
        os.rename(logs / "old.log", logs / "older.log")
        add("same again.log", HEADER + lines_of(3))
        until(1000)
        time.sleep(0.4)
    for seed in range(4):
        (logs.parent / f"{seed}.csv").write_bytes(HEADER + lines_of(seed))
    wanted = ["0.csv", "1.csv", "3.csv", "2.csv", "3.csv"]
    assert progress_of("model")["job"]["rows"] == 200 * len(wanted)
    assert_allclose(scores_of("model"), in_turn(wanted, "wanted"), atol=0.01)


def test_bad_files_are_set_aside_whole(logs, following, caplog):
    pq.write_table(table_of(1), "whole.parquet")
    whole = (logs.parent / "whole.parquet").read_bytes()
    (logs / "0 cut.parquet").write_bytes(whole[:-100])
    os.mkfifo(logs / "pipe")
    with following() as until:
        wait_for(lambda: "passing over logs/0 cut.parquet for now" in caplog.text)
        pq.write_table(table_of(0), logs / "good.parquet")
        until(200)
        (logs / "late fault.csv").write_bytes(HEADER + lines_of(2, 100_000) + b"x,1,1,1\n")
        pq.write_table(table_of(3).drop_columns("item"), logs / "lacking.parquet")
        (logs / "noise.bin").write_bytes(bytes(range(256)) * 9)
        wait_for(lambda: caplog.text.count("set aside") == 4)
    with following() as until:
        (logs / "0 cut.parquet").write_bytes(whole)
        until(400)
    assert caplog.text.count("set aside") == 4 and "has no column 'item'" in caplog.text
    assert "set aside logs/late fault.csv, until it changes" in caplog.text
    wanted = in_turn([logs / "good.parquet", "whole.parquet"], "wanted")
    assert_array_equal(scores_of("model"), wanted)


def test_a_file_that_would_ruin_the_model_is_left(logs, following, caplog):
    def write(name, weight):
        pq.write_table(table_of(0).append_column("w", [np.full(200, weight)]), logs / name)

    write("a.parquet", 1.0)
    with following(weight="w", publish="live") as until:
        until(200)
        write("b.parquet", 1e30)
        write("c.parquet", 1.0)
        until(400)
    assert "set aside the rest of logs/b.parquet: training diverged" in caplog.text
    assert_array_equal(Published("live").current.predictor.predict(PROBE), scores_of("model"))


@pytest.mark.parametrize("rows", [50, 200])
def test_a_model_whose_scores_are_not_finite_is_not_published(logs, following, rows):
    pq.write_table(table_of(0), logs / "a.parquet")
    with following(publish="live") as until:
        until(200)
    wanted, published = scores_of("model"), entries("live")
    pq.write_table(table_of(1, rows), logs / "b.parquet")
    options = {"init_from": "model", "lr": 1e29, "publish": "live", "publish_every": 0}
    with pytest.raises(ValueError, match="scores are not finite, so it was neither saved nor"):
        et.train("logs", "model", follow=True, **SMALL | options)
    assert entries("live") == published
    assert_array_equal(scores_of("model"), wanted)


def test_a_following_model_takes_a_new_column(logs, following):
    pq.write_table(table_of(0), logs / "a.parquet")
    with following(publish="live") as until:
        until(200)
    live = Published("live")
    pq.write_table(table_of(1).append_column("age", [np.arange(200.0)]), logs / "b.parquet")
    result = et.train(
        "logs",
        "model",
        follow=True,
        publish="live",
        init_from="model",
        dense="age",
        max_steps=4,
        **SMALL,
    )
    assert (result["rows"], result["set_aside"]) == (200, {})
    assert live.refresh() and "age" in live.current.predictor.columns


def test_side_tables_and_histories_travel_in_deltas(logs, following):
    def timed(day):
        return table_of(day).append_column("ts", [1_700_000_000 + 200 * day + np.arange(200)])

    pq.write_table(pa.table({"item": range(20), "kind": list("abcd") * 5}), "items.parquet")
    options = {"join": "items.parquet", "user": "user", "item": "item", "time": "ts"}
    for days in ([0, 1], [2, 3]):
        with following(publish="live", publish_every=0, **options) as until:
            for day in days:
                pq.write_table(timed(day), logs / f"{day}.parquet")
                until(200 * day + 200)
    in_turn(sorted(logs.iterdir()), "wanted", probe := timed(9), **options)
    served = Published("live").current.predictor
    assert not entries("live")[-1].whole and "kind" in served.schema.sparse
    assert_array_equal(served.predict(probe), et.load("wanted").predict(probe))


def test_publishing_outlasts_a_full_disk_and_an_emptied_folder(
    logs, following, caplog, monkeypatch
):
    def land(day):
        pq.write_table(table_of(day), logs / f"{day}.parquet")
        until(200 * day + 200)

    def check_served():
        live = Published(wait_for(lambda: os.path.isdir("live") and entries("live") and "live"))
        while (live.current.predictor.predict(PROBE) != scores_of("model")).any():
            wait_for(live.refresh)

    def full(path):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with following(publish="live", publish_every=0) as until:
        land(0)
        with monkeypatch.context() as patch:
            patch.setattr(publisher, "drafting", full)
            land(1)
            wait_for(lambda: "training goes on: No space left" in caplog.text)
        check_served()
        shutil.rmtree("live")
        land(2)
        check_served()


@pytest.mark.parametrize(("options", "steps"), [({}, 20), ({"row_decay": 1.0}, 10)])
def test_the_folder_stays_bounded_and_keeps_what_is_pinned(logs, options, steps, monkeypatch):
    # Each export ends before the next step, however busy the machine is.
    publish = publisher.Publisher.publish

    def at_once(self, *arguments):
        done = publish(self, *arguments)
        wait_for(lambda: not self.reads_model)
        return done

    monkeypatch.setattr(publisher.Publisher, "publish", at_once)
    monkeypatch.setattr(publisher, "FEWEST_DELTAS", 2)
    monkeypatch.setattr(publisher, "MOST_DELTAS", 3)
    pq.write_table(table_of(0, 5000), logs / "a.parquet")
    os.mkdir("live")
    (logs.parent / "live/pinned").write_text("3")
    often = {"publish": "live", "publish_every": 0, "checkpoint_every": 1, "max_steps": steps}
    monkeypatch.setattr("embertide._tools.following.learner.TRAINING_SHARE", 0)
    et.train("logs", "model", follow=True, **SMALL | often | options)
    found = entries("live")
    assert found[-1].number == steps and len(found) <= 13
    assert sum(each.whole for each in found) <= 5
    assert Published("live").current.predictor.steps == 3
    os.remove("live/pinned")
    assert_array_equal(Published("live").current.predictor.predict(PROBE), scores_of("model"))


def test_files_in_an_object_store(logs, following, monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    settings = {"ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b", "DEFAULT_REGION": "us-east-1"}
    for name, value in (
        settings | {"EC2_METADATA_DISABLED": "true", "ENDPOINT_URL": endpoint}
    ).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    system = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
    system.create_dir("bucket")
    try:
        for day in range(2):
            with following("s3://bucket/logs") as until:
                pq.write_table(table_of(day), f"bucket/logs/day={day}/a.parquet", filesystem=system)
                until(200 * day + 200)
    finally:
        server.stop()
    assert progress_of("model")["job"]["rows"] == 400
    assert "day" in manifest("model")["definition"]["schema"]["columns"]


def test_an_ordinary_run_publishes_at_its_end_and_a_job_file_follows(logs):
    pq.write_table(table_of(0), logs / "a.parquet")
    et.train("logs", "first", publish="live", **SMALL)
    assert_array_equal(Published("live").current.predictor.predict(PROBE), scores_of("first"))
    (logs.parent / "job.toml").write_text("follow = true\npublish = 'live'\npublish_every = 1")
    et.train("logs", "model", config="job.toml", max_steps=3, **SMALL)
    assert_array_equal(Published("live").current.predictor.predict(PROBE), scores_of("model"))


def test_profile_refuses_to_follow_but_reads_a_following_jobs_file(logs):
    pq.write_table(table_of(0), logs / "a.parquet")
    for name, value in {"follow": True, "publish": "live", "publish_every": 1}.items():
        with pytest.raises(TypeError, match=f"takes no argument '{name}'"):
            et.profile(data="logs", **SMALL, **{name: value})
    (logs.parent / "job.toml").write_text("follow = true\npublish = 'live'\npublish_every = 1")
    assert run_json("profile", "logs", "--label", "click", "--config", "job.toml")["rows"] == 200
    assert not os.path.exists("live")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "clik"}, "no column 'clik'"),
        ({"holdout": 0.1}, "--holdout does not go with --follow"),
        ({"epochs": 2}, "leave out --epochs"),
        ({"processes": 2}, "runs in one process"),
        ({"decay": "cosine"}, "needs --decay-steps"),
        ({"publish": "model/live"}, "outside any model"),
        ({"publish": "s3://bucket/live"}, "must be local"),
        ({"publish_every": 1}, "needs --publish"),
    ],
)
def test_what_cannot_work_is_refused(logs, options, message):
    pq.write_table(table_of(0), logs / "a.parquet")
    with pytest.raises(ValueError, match=message):
        et.train("logs", "model", follow=True, **SMALL | options)
