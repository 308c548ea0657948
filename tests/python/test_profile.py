"""Each bottleneck is provoked by a wide margin, so that no verdict depends on the machine."""

import html.parser
import itertools
import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import embertide as et
from embertide._profile import recording
from embertide._profile.timeline import NAMES, Timeline
from helpers import folder_bytes, run, run_json

HOSTILE = "</th><script>alert(1)</script>&amp;_id"


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile") / "logs"
    et.generate(folder, 200_000, fields=8, ids=1_000_000, dense=2)
    return folder


def profiled(tmp_path, data, *flags):
    return run_json("profile", data, "--label", "click", "--report", tmp_path / "report", *flags)


def slowly(items, seconds=0.05):
    for item in items:
        time.sleep(seconds)
        yield item


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = Counter(), set(), []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.texts.append(data)


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 60), st.integers(0, 20))))
def test_every_instant_goes_to_the_highest_stage_over_it(spans):
    spans = [(stage, begin, begin + length) for stage, begin, length in spans]
    timeline = Timeline.blank(10, 50, "other").covered(np.array(spans, np.int64).reshape(-1, 3))
    wanted = [
        max((stage for stage, begin, end in spans if begin <= at < end), default=len(NAMES) - 1)
        for at in range(10, 50)
    ]
    assert np.repeat(timeline.stages, np.diff(timeline.edges)).tolist() == wanted


def test_a_wide_network_and_its_figures(tmp_path, logs):
    flags = "--model", "mlp", "--dim", 4, "--hidden", "1024,1024", "--batch-size", 1000
    found = profiled(tmp_path, logs, *flags, "--max-steps", 30, "--no-shuffle", "--seconds", 600)
    assert (found["bottleneck"], found["rows"]) == ("network", 30_000)
    assert "--" in found["advice"]
    assert sum(found["stages"].values()) == pytest.approx(found["seconds"])
    assert found["stages"]["other"] < 0.05 * found["seconds"]

    ids = pq.read_table(logs).slice(0, 30_000).select([f"id_{i}" for i in range(8)])
    distinct = sum(len(set(part)) for each in ids for part in np.split(each.to_numpy(), 30))
    assert found["duplicate_rate"] == pytest.approx(1 - distinct / (8 * 30_000))
    products = 3 * 2 * 30_000 * (34 * 1024 + 1024 * 1024)
    assert found["gflops"] * found["seconds"] * 1e9 == pytest.approx(products, rel=0.01)
    assert found["peak_gflops"] > 0 and found["hit_rate"] == 1
    assert found["memory"]["rows"] == pytest.approx(found["keys"] * (4 * 12 + 24), rel=0.1)

    events = json.loads(Path(found["trace"]).read_text())["traceEvents"]
    spans = [each for each in events if each["ph"] == "X"]
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(spans))
    backward = [each["dur"] / 1e6 for each in spans if each["name"] == "backward"]
    assert len(backward) == 30
    assert sum(backward) == pytest.approx(found["stages"]["backward"], rel=0.01)


def test_wide_rows_and_the_projection_of_the_whole_job(tmp_path, logs):
    flags = "--model", "fm", "--dim", 64, "--batch-size", 1000, "--no-shuffle"
    assert profiled(tmp_path, logs, *flags, "--seconds", 600)["bottleneck"] == "embedding"
    found = profiled(tmp_path, logs, *flags, "--seconds", 0)
    trained = run_json("train", logs, "--label", "click", *flags, "--out", tmp_path / "model")
    saved = sum(each.stat().st_size for each in (tmp_path / "model").iterdir())
    job = found["projection"]
    assert found["rows"] < job["rows"] == trained["rows"]
    assert job["keys"] == pytest.approx(trained["keys"], rel=0.4)
    assert job["saved"] == pytest.approx(saved, rel=0.4)
    assert job["seconds"] > found["seconds"] and not job["spills"]


def test_a_tiny_budget(tmp_path):
    store = et.Store(memory="5MB", path=tmp_path)
    table = store.table("wide", 1024, et.SGD())
    table.lookup(np.arange(20_000))
    with et.profile(verbose=False) as profile:
        for ids in np.random.default_rng(0).integers(0, 20_000, (3000, 1)):
            table.lookup(ids, train=False)
    assert profile.result["bottleneck"] == "disk"
    assert profile.result["hit_rate"] < 0.1


def test_a_slow_generator_under_fit(clicks):
    batches = pq.read_table(clicks / "train").to_batches(256)
    data = et.Dataset(lambda: slowly(batches), "click", 256, shuffle=False)
    model = et.models.LR(data.schema)
    with et.profile(verbose=False) as profile:
        # The first pass takes the batches that the schema was inferred from.
        model.fit(data, epochs=2, verbose=False)
    assert profile.result["bottleneck"] == "input" and profile.result["stages"]["input"] > 0.6
    assert profile.result["stages"]["lookup"] > 0 < profile.result["stages"]["backward"]


def test_tiny_batches_on_many_processes(tmp_path, logs):
    flags = "--model", "lr", "--batch-size", 3, "--processes", 3, "--no-shuffle"
    found = profiled(tmp_path, logs, *flags, "--max-steps", 400)
    assert (found["bottleneck"], found["rows"]) == ("communication", 1200)


def test_copies_to_a_device_are_a_stage(tmp_path, logs):
    found = profiled(tmp_path, logs, "--device", "emulated", "--max-steps", 20)
    assert found["stages"]["device"] > 0 < found["device_hit_rate"] < 1 < found["peak_gflops"]


def test_the_page_needs_nothing_else_and_names_stay_text(tmp_path):
    rows = pa.table({"click": np.arange(2000) % 2, HOSTILE: np.arange(2000)})
    pq.write_table(rows, tmp_path / "rows.parquet")
    page = Page(profiled(tmp_path, tmp_path / "rows.parquet")["report"])
    assert HOSTILE in page.texts
    assert page.tags["svg"] == 3 and page.tags["rect"] > 20 and not page.tags["script"]
    assert not page.attributes & {"src", "href"}


def test_a_train_command_is_profiled_as_it_stands(tmp_path, clicks):
    job = clicks / "train", "--label", "click", "--out", "model", "--eval", clicks / "test"
    job += "--patience", 1, "--eval-every", 5, "--decay", "cosine", "--epochs", 2, "--resume"
    assert run("train", *job, cwd=tmp_path).returncode == 0
    before = folder_bytes(tmp_path / "model")
    done = run("profile", *job, cwd=tmp_path)
    assert "Bottleneck: " in done.stdout and "auc" in done.stdout and "12,800 rows" in done.stdout
    assert folder_bytes(tmp_path / "model") == before
    assert sorted(os.listdir(tmp_path)) == ["embertide-profile", "model"]

    refused = run("profile", *job, "--report", "embertide-profile/trace.json", cwd=tmp_path)
    assert refused.returncode == 1 and "trace.json: it is not a folder" in refused.stderr


@pytest.fixture
def torch():
    """On one thread, since on a busy machine several would spend long waiting for each other."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield torch
    torch.set_num_threads(threads)


@pytest.mark.parametrize("source", ["loader", "generator", "list"])
def test_a_plain_pytorch_loop(torch, source, tmp_path, capsys):
    class Slow(torch.utils.data.Dataset):
        def __len__(self):
            return 20

        def __getitem__(self, _):
            time.sleep(0.05)
            return torch.ones(4, 512)

    batches = {
        "loader": torch.utils.data.DataLoader(Slow(), None),
        "generator": slowly([torch.ones(4, 512)] * 20),
        "list": [torch.ones(4096, 512)] * 20,
    }[source]
    model = torch.nn.Linear(512, 512)
    optimizer = torch.optim.SGD(model.parameters(), 0)
    switch = sys.getswitchinterval()
    with et.profile(tmp_path) as profile:
        for batch in batches:
            model(batch).sum().backward()
            optimizer.step()
    stages = profile.result["stages"]
    if source == "list":
        assert profile.result["bottleneck"] == "network"
        assert min(stages["forward"], stages["backward"]) > stages["input"]
    else:
        assert profile.result["bottleneck"] == "input" and stages["input"] > 0.3
    assert "Bottleneck" in capsys.readouterr().err
    assert Page(tmp_path / "report.html").tags["svg"] == 3
    assert sys.getswitchinterval() == pytest.approx(switch, abs=2e-6)


def test_keras_fit_on_a_slow_dataset():
    import keras
    import tensorflow as tf

    pair = np.ones((4, 3), np.float32), np.ones((4, 1), np.float32)
    data = tf.data.Dataset.from_generator(
        lambda: slowly([pair] * 20),
        output_signature=(tf.TensorSpec((4, 3)), tf.TensorSpec((4, 1))),
    )
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(data.take(2), verbose=0, shuffle=False)
    with et.profile(verbose=False) as profile:
        model.fit(data, verbose=0, shuffle=False)
    assert profile.result["bottleneck"] == "input"


def test_one_profile_at_a_time_and_an_error_ends_it(monkeypatch):
    with pytest.raises(ValueError, match="being taken already"), et.profile(), et.profile():
        pass
    monkeypatch.setattr(recording, "MOST_SPANS", 10)
    table = et.Store().table("t", 1)
    with et.profile(verbose=False) as profile:
        for id in slowly(range(40), 0.005):
            table.lookup([id, id])
    assert "filled up" in str(profile) and profile.result["duplicate_rate"] == 0.5


FAKE_NVML = """
struct Use { unsigned gpu, memory; };
struct Memory { unsigned long long total, free, used; };
int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, long* card) { *card = i + 1; return 0; }
int nvmlDeviceGetUtilizationRates(long card, struct Use* use) { use->gpu = 25 * card; return 0; }
int nvmlDeviceGetMemoryInfo(long card, struct Memory* m) { m->used = card << 30; return 0; }
"""


def test_gpus_are_read_through_nvml(tmp_path):
    library = tmp_path / "libnvidia-ml.so.1"
    subprocess.run(
        ["cc", "-shared", "-xc", "-", "-o", library], input=FAKE_NVML.encode(), check=True
    )
    code = "import embertide as et\nwith et.profile('report') as p: pass\nprint(p.result['gpus'])"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"LD_LIBRARY_PATH": "."}
    )
    assert printed.decode().strip() == str([{"busy": n / 4, "memory": n << 30} for n in (1, 2)])
    assert "Use of GPU 1" in Page(tmp_path / "report" / "report.html").texts
