"""No test depends on how long anything takes: verdicts are checked on given times."""

import html.parser
import itertools
import json
import os
import queue
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import embertide as et
from embertide._tools.profile import findings, recording, sampler
from embertide._tools.profile.timeline import NAMES, Timeline
from helpers import folder_bytes, run, run_json, wait_for

HOSTILE = "</th><script>alert(1)</script>&amp;_id"


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile") / "logs"
    et.generate(folder, 200_000, fields=8, ids=1_000_000, dense=2)
    return folder


def profiled(tmp_path, data, *flags):
    return run_json("profile", data, "--label", "click", "--report", tmp_path / "report", *flags)


def spent_in(result):
    return {name for name, seconds in result["stages"].items() if seconds}


STEP = {"input", "lookup", "forward", "backward", "update"}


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


@pytest.mark.parametrize(
    ("seconds", "start_weight", "bottleneck", "advice"),
    [
        ({"input": 3, "forward": 2, "other": 9}, 0, "input", "--streams"),
        ({"input": 3, "forward": 2, "backward": 1, "weights": 1}, 0, "network", "--hidden"),
        ({"lookup": 2, "update": 2, "forward": 3}, 0, "embedding", "--dim"),
        ({"lookup": 1, "device": 2, "forward": 2}, 0, "embedding", "--device-memory"),
        ({"disk": 3, "lookup": 2}, 0, "disk", "--memory"),
        ({"communication": 3, "backward": 2}, 0, "communication", "--processes"),
        ({"start": 10, "forward": 2}, 0.1, "network", "--hidden"),
        ({"start": 10, "forward": 2}, 0.5, "input", "--cache"),
    ],
)
def test_the_verdict_is_the_cause_with_the_most_time(seconds, start_weight, bottleneck, advice):
    taken = recording.Recording()
    taken.stop()
    seconds = dict.fromkeys(NAMES, 0) | seconds
    found = findings.find(taken, seconds, [], command=True, start_weight=start_weight)
    assert found["bottleneck"] == bottleneck and advice in found["advice"]


def test_a_wide_network_and_its_figures(tmp_path, logs):
    flags = "--model", "mlp", "--dim", 4, "--hidden", "1024,1024", "--batch-size", 1000
    found = profiled(tmp_path, logs, *flags, "--max-steps", 30, "--no-shuffle", "--seconds", 600)
    assert found["rows"] == 30_000
    assert sum(found["stages"].values()) == pytest.approx(found["seconds"])
    assert spent_in(found) - {"start", "other"} == STEP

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
        for ids in np.random.default_rng(0).integers(0, 20_000, (300, 1)):
            table.lookup(ids, train=False)
    assert "disk" in spent_in(profile.result)
    assert profile.result["hit_rate"] < 0.1


def test_a_fit_within_a_profile_has_the_engines_stages(clicks):
    data = et.Dataset(clicks / "train", "click")
    model = et.models.LR(data.schema)
    with et.profile(verbose=False) as profile:
        model.fit(data, verbose=False)
    assert spent_in(profile.result) - {"compute"} == STEP


def test_tiny_batches_on_many_processes(tmp_path, logs):
    flags = "--model", "lr", "--batch-size", 3, "--processes", 3, "--no-shuffle"
    found = profiled(tmp_path, logs, *flags, "--max-steps", 40, "--seconds", 600)
    assert found["rows"] == 120 and "communication" in spent_in(found)


def test_copies_to_a_device_are_a_stage(tmp_path, logs):
    found = profiled(tmp_path, logs, "--device", "emulated", "--max-steps", 20, "--seconds", 600)
    assert found["stages"]["device"] > 0 < found["device_hit_rate"] < 1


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
    done = run("profile", *job, "--seconds", 600, cwd=tmp_path)
    assert "Bottleneck: " in done.stdout and "auc" in done.stdout and "12,800 rows" in done.stdout
    assert folder_bytes(tmp_path / "model") == before
    assert sorted(os.listdir(tmp_path)) == ["embertide-profile", "model"]

    refused = run("profile", *job, "--report", "embertide-profile/trace.json", cwd=tmp_path)
    assert refused.returncode == 1 and "trace.json: it is not a folder" in refused.stderr


@pytest.fixture
def look(monkeypatch):
    """Stays where it is called until the sampler has seen it there, and keeps what that saw."""
    seen, stage_of = queue.SimpleQueue(), sampler.stage_of

    def watched(frame, outer):
        waiting, stage = frame is wait.frame, stage_of(frame, outer)
        if waiting:
            wait.frame = None
            seen.put(stage)
        return stage

    def wait(*_):
        wait.frame = sys._getframe()
        wait.stages.append(seen.get(timeout=60))

    wait.stages, wait.frame = [], None
    monkeypatch.setattr(sampler, "stage_of", watched)
    return wait


@pytest.mark.parametrize("source", ["loader", "generator"])
def test_each_part_of_a_plain_pytorch_loop_is_told_apart(look, source, tmp_path, capsys):
    import torch

    class Ids(torch.utils.data.Dataset):
        def __len__(self):
            return 1

        def __getitem__(self, _):
            look()
            return torch.arange(4)

    def generated():
        yield Ids()[0]

    model = torch.nn.Sequential(torch.nn.Embedding(4, 2), torch.nn.Linear(2, 1))
    model[1].register_forward_hook(look)
    model[1].weight.register_hook(look)
    optimizer = torch.optim.SGD(model.parameters())
    optimizer.register_step_post_hook(look)
    batches = torch.utils.data.DataLoader(Ids(), None) if source == "loader" else generated()
    switch = sys.getswitchinterval()
    with et.profile(tmp_path) as profile:
        for batch in batches:
            model(batch).sum().backward()
            optimizer.step()
            look()
    assert look.stages == ["input", "forward", "backward", "weights", "compute"]
    assert spent_in(profile.result) >= {"input", "forward", "backward", "update", "compute"}
    assert "Bottleneck" in capsys.readouterr().err
    assert Page(tmp_path / "report.html").tags["svg"] == 3
    assert sys.getswitchinterval() == pytest.approx(switch, abs=2e-6)


def test_kerass_input_is_told_from_its_layers(look):
    import keras
    import tensorflow as tf

    class Watched(keras.layers.Dense):
        def call(self, inputs):
            look()
            return super().call(inputs)

    def once_seen_waiting():
        """TensorFlow may run this on a thread of its own."""
        wait_for(lambda: profile._sampler._changes[-1][0] == NAMES.index("input"))
        yield np.ones((4, 3), np.float32)

    data = tf.data.Dataset.from_generator(once_seen_waiting, output_signature=tf.TensorSpec((4, 3)))
    layer = Watched(1)
    layer.build((4, 3))
    with et.profile(verbose=False) as profile:
        for inputs in data:
            layer(inputs)
    assert look.stages == ["forward"] and "input" in spent_in(profile.result)


def test_one_profile_at_a_time_and_an_error_ends_it(monkeypatch):
    with pytest.raises(ValueError, match="being taken already"), et.profile(), et.profile():
        pass
    monkeypatch.setattr(recording, "MOST_SPANS", 10)
    table = et.Store().table("t", 1)
    with et.profile(verbose=False) as profile:
        for id in range(40):
            table.lookup([id, id])
        wait_for(lambda: profile._sampler.gave_up_at)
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
