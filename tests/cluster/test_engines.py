"""Scores on a real local Spark and Ray, against `Model.predict`. `make test-cluster` runs it."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import embertide as et

ROWS = 2000
DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    item = rng.integers(0, 30, ROWS)
    return pa.table(
        {
            "request_id": np.arange(ROWS),
            "click": rng.random(ROWS) < item / 30,
            "buy": rng.random(ROWS) < 0.3,
            "user_id": pa.array(2**62 + rng.integers(0, 40, ROWS), mask=rng.random(ROWS) < 0.1),
            "item": [f"i{each}" for each in item],
            "ts": pa.array(
                (1_700_000_000 + 900 * np.arange(ROWS)) * 10**6, pa.timestamp("us", "UTC")
            ),
            "tags": [rng.integers(0, 9, size).tolist() for size in rng.integers(0, 4, ROWS)],
            "page": [{"depth": each} for each in rng.random(ROWS)],
            "ad.slot": rng.choice(["top", "side"], ROWS),
        }
    )


@pytest.fixture(scope="module")
def folder(rows, tmp_path_factory):
    """It has the rows in `new`, and exports of one label and of two. The first carries columns."""
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "new").mkdir()
    for start in range(0, ROWS, 250):
        pq.write_table(rows[start : start + 250], folder / "new" / f"{start}.parquet")
    items = {"item": [f"i{each}" for each in range(28)], "price": np.arange(28) + 0.5}
    carried = {"join": items, "user": "user_id", "item": "item", "time": "ts"}
    for name, data in {
        "served": et.Dataset(rows, "click", ignore="request_id,buy", **carried),
        "two": et.Dataset(rows, ["click", "buy"], ignore="request_id"),
    }.items():
        model = et.models.DCN(data.schema, 4, [8])
        model.fit(data, verbose=False)
        model.export(folder / name)
        np.save(folder / f"{name}.npy", model.predict(rows))
    return folder


@pytest.fixture(scope="module")
def spark():
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
        builder = builder.config("spark.sql.files.maxPartitionBytes", "64k")
        with builder.config("spark.driver.host", "127.0.0.1").getOrCreate() as session:
            yield session


@pytest.fixture(scope="module")
def ray():
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as home:
        # Without this file Ray asks each cloud's metadata address, even with its statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        patch.setenv("HOME", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # which keeps it to loopback
        import ray

        ray.init(
            "local", num_cpus=2, include_dashboard=False, object_store_memory=2**28, _temp_dir=home
        )
        yield ray
        ray.shutdown()


def check(table, folder, name, columns):
    wanted = np.load(folder / f"{name}.npy").reshape(ROWS, -1)
    assert table.column_names == columns
    table = table.sort_by("request_id")
    assert table["request_id"].to_pylist() == list(range(ROWS))
    assert_allclose(np.column_stack(table.columns[-wanted.shape[1] :]), wanted, atol=1e-6)


def run_sample(engine, folder, **names):
    for page in ("clusters.md", "how-to/score-on-a-cluster.md"):
        samples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)
        (code,) = (each for each in samples if engine in each)
        code = re.sub(r'"(served|new|\w+-scores)"', lambda name: repr(str(folder / name[1])), code)
        exec(code, {"et": et} | names)
        check(pq.read_table(folder / f"{engine}-scores"), folder, "served", ["request_id", "score"])
        shutil.rmtree(folder / f"{engine}-scores")


def test_the_manuals_sample_for_spark(spark, folder):
    run_sample("spark", folder, spark=spark)


def test_spark_is_sent_a_predictor(spark, folder, rows):
    frame = spark.read.parquet(str(folder / "new"))
    scored = et.predict_spark(et.Predictor(folder / "two"), frame)
    check(scored.toArrow(), folder, "two", [*rows.column_names, "score_click", "score_buy"])
    assert et.predict_spark(folder / "two", frame.filter("request_id < 0")).count() == 0


def test_a_worker_of_spark_opens_an_export_once(spark, folder, tmp_path):
    """So its later tasks do not miss the folder."""
    frame = spark.read.parquet(str(folder / "new"))
    scored = et.predict_spark(shutil.copytree(folder / "served", tmp_path / "gone"), frame, keep=[])
    first = sorted(scored.collect())
    shutil.rmtree(tmp_path / "gone")
    assert sorted(scored.select("score").collect()) == first
    assert len(first) == ROWS


def test_what_spark_cannot_score_is_refused(spark, folder, tmp_path):
    frame = spark.read.parquet(str(folder / "new"))
    with pytest.raises(ValueError, match="the data frame has no column 'item'"):
        et.predict_spark(folder / "served", frame.drop("item"))
    with pytest.raises(ValueError, match="the data has no column 'request'"):
        et.predict_spark(folder / "served", frame, keep="request")
    with pytest.raises(ValueError, match="the scores are named 'score'"):
        et.predict_spark(folder / "served", frame.withColumnRenamed("buy", "score"))
    scored = et.predict_spark(shutil.copytree(folder / "served", tmp_path / "live"), frame)
    shutil.rmtree(tmp_path / "live")
    shutil.copytree(folder / "two", tmp_path / "live")
    with pytest.raises(Exception, match="not the export that the job was planned with"):
        scored.collect()


def test_the_manuals_sample_for_ray(ray, folder):
    run_sample("ray", folder, ray=ray)


def test_ray_is_sent_a_predictor(ray, folder, rows):
    predictor = et.Predictor(folder / "two")
    scored = et.predict_ray(
        predictor, ray.data.from_arrow([rows[:900], rows[900:]]), map_options={"batch_size": 300}
    )
    table = pa.concat_tables(scored.iter_batches(batch_format="pyarrow"))
    check(table, folder, "two", [*rows.column_names, "score_click", "score_buy"])
