import json
import random
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import embertide as et
from helpers import COMMAND, contents, run, run_json


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    folder = tmp_path_factory.mktemp("days")
    for seed, name in enumerate(["one/a", "one/b", "two"]):
        et.generate(folder / name, 45_000, fields=8, ids=10**6, dense=2, exponent=0.9, seed=seed)
    return folder


def flags(days, out, *more):
    model = ["--dim", 64, "--hidden", 16, "--dropout", 0.1, "--epochs", 2, "--threads", 2]
    life = ["--min-count", 2, "--expire-after", 500]
    return ["train", days / "one", "--label", "click", "--out", out, *model, *life, *more]


def state(folder):
    model = et.load(folder)
    weights = {name: value.tobytes() for name, value in model._inner.core.weights().items()}
    return weights, {name: contents(model.store[name]) for name in model.store}


@pytest.fixture(scope="module")
def unbroken(days):
    return run_json(*flags(days, days / "model")), state(days / "model")


@pytest.fixture(scope="module")
def least_memory(days):
    refusal = run(*flags(days, days / "refused", "--memory", "10MB"))
    assert not (days / "refused").exists()
    return re.search(r"at least (\S+) is needed", refusal.stderr)[1]


def start_until_checkpoint(arguments, out):
    """Returns the process once it has added a checkpoint, or ended."""
    before = et.checkpoints(out)[-1:]
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=-1, stderr=-1, text=True)
    while process.poll() is None and et.checkpoints(out)[-1:] == before:
        time.sleep(0.002)
    return process


@pytest.mark.slow
def test_kills_at_random_moments_change_no_bit(days, unbroken, least_memory, tmp_path):
    rng = random.Random(0)
    arguments = flags(days, tmp_path, "--checkpoint-every", 10, "--resume", "--json")
    kills = 0
    for attempt in range(6):
        budget = ["--memory", least_memory] if attempt % 3 else []
        process = start_until_checkpoint([*arguments, *budget], tmp_path)
        # The first two come at once, since a fast machine might end the run during a pause.
        time.sleep(rng.uniform(0, 0.3) if attempt >= 2 else 0)
        process.kill()
        assert "error" not in process.communicate()[1]
        kills += process.returncode == -signal.SIGKILL
        assert len(et.checkpoints(tmp_path)) <= 3
    assert kills >= 2
    result = json.loads(run(*arguments, "--memory", least_memory).stdout)
    assert state(tmp_path) == unbroken[1]
    assert (result["rows"], result["keys"]) == (180_000, unbroken[0]["keys"])
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".seg", ".blob"}


def test_the_least_budget_spills_and_changes_no_bit(days, unbroken, least_memory, tmp_path):
    result = run_json(
        *flags(days, tmp_path / "m", "--memory", least_memory, "--spill-dir", tmp_path)
    )
    assert result["hit_rate"] < unbroken[0]["hit_rate"] == 1
    assert state(tmp_path / "m") == unbroken[1]
    assert any(table["bytes_on_disk"] for table in run_json("inspect", tmp_path / "m")["tables"])
    scores = run_json("evaluate", tmp_path / "m", days / "two", "--memory", least_memory)
    assert scores == run_json("evaluate", days / "model", days / "two")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_leaves_a_checkpoint_and_a_second_run_is_refused(days, unbroken, tmp_path, number):
    arguments = flags(days, tmp_path, "--checkpoint-every", 50)
    process = start_until_checkpoint(arguments, tmp_path)
    process.send_signal(signal.SIGSTOP)
    second = run(*arguments, "--resume")
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    step = int(re.search(r"stopped after step (\d+)", process.communicate()[1])[1])
    assert process.returncode == 128 + number
    assert "in use by another process" in second.stderr
    described = run_json("inspect", tmp_path)
    assert described["steps"] == described["checkpoints"][-1]["steps"] == step
    assert described["checkpoint_bytes"] > 0
    run_json(*arguments, "--resume")
    assert state(tmp_path) == unbroken[1]


def test_resuming_says_what_differs(days, unbroken, tmp_path):
    run_json(*flags(days, tmp_path / "m", "--max-steps", 400))
    for more, message in [
        (["--batch-size", 128], "batch_size was 256 and is now 128"),
        (["--dim", 8], "--dim was 64 and is now 8"),
        (["--ignore", "id_0"], "column roles"),
    ]:
        assert message in run(*flags(days, tmp_path / "m", "--resume", *more)).stderr
    shutil.copytree(days / "one", tmp_path / "one")
    run_json(*flags(tmp_path, tmp_path / "m", "--resume"))
    assert state(tmp_path / "m") == unbroken[1]
    shutil.copy(next((days / "two").iterdir()), tmp_path / "one" / "b")
    assert (
        "one/b/part-000000.parquet is not"
        in run(*flags(tmp_path, tmp_path / "m", "--resume")).stderr
    )


def test_a_full_disk_or_damage_is_named_and_the_checkpoint_stays(days, tmp_path):
    arguments = flags(days, tmp_path, "--checkpoint-every", 100, "--resume")
    process = start_until_checkpoint(arguments, tmp_path)
    process.kill()
    process.communicate()
    kept = et.checkpoints(tmp_path)
    full = run(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192,) * 2)
    )
    assert (full.returncode, et.checkpoints(tmp_path)) == (1, kept)
    assert "File too large" in full.stderr.splitlines()[-1]
    assert run_json("inspect", tmp_path)["checksums"] == "verified"
    segment = next(Path(kept[-1]).glob("*.seg"))
    with segment.open("r+b") as file:
        file.write(b"damage")
    for done in (run("inspect", tmp_path), run(*arguments)):
        assert f"{segment.name} is damaged" in done.stderr.splitlines()[-1]


def test_a_second_pass_goes_on_from_the_first(days, unbroken, tmp_path):
    shutil.copytree(days / "model", tmp_path / "m")
    today = ["train", days / "two", "--label", "click", "--out", tmp_path / "m", "--threads", 2]
    today += ["--init-from", tmp_path / "m", "--resume"]
    assert "has 64, which cannot change" in run(*today, "--dim", 8).stderr
    assert run_json(*today)["rows"] == 45_000
    model = et.load(days / "model", threads=2)
    model.fit(days / "two", verbose=False)
    model.save(tmp_path / "wanted")
    assert state(tmp_path / "m") == state(tmp_path / "wanted")
    assert et.load(tmp_path / "m").schema == model.schema
    assert set(state(tmp_path / "m")[1]["id_0"]) - set(unbroken[1][1]["id_0"])


def test_a_run_that_outgrows_its_budget_resumes_with_more(tmp_path):
    data = et.Dataset({"id": range(400_000), "y": [0, 1] * 200_000}, "y", 1000, sparse="id")
    whole, tight = (et.models.MLP(data.schema, 4, [], memory=size) for size in (None, "4MB"))
    whole.fit(data, verbose=False)
    with pytest.raises(ValueError, match="4MB is too small"):
        tight.fit(data, checkpoint_dir=tmp_path, verbose=False)
    resumed = et.load(tmp_path, "20MB")
    assert 0 < len(resumed.store["id"]) < 400_000
    resumed.fit(data, resume=True, verbose=False)
    assert contents(resumed.store["id"]) == contents(whole.store["id"])


def test_checkpoints_from_python(clicks, tmp_path):
    data = et.Dataset(clicks / "train", "click", 100, shuffle_window=1000)
    whole = et.models.MLP(data.schema)
    result = whole.fit(data, epochs=2, checkpoint_dir=tmp_path, checkpoint_every=37, verbose=False)
    assert [path[-8:] for path in et.checkpoints(tmp_path)] == ["-step-74", "step-111"]
    resumed = et.load(et.checkpoints(tmp_path)[0], "8MB")
    again = resumed.fit(data, epochs=2, resume=True, verbose=False)
    assert (again["rows"], again["loss"]) == (result["rows"], pytest.approx(result["loss"]))
    assert (resumed.predict(data) == whole.predict(data)).all()
