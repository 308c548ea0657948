"""The network runs on blocks of a batch, in float32 or with bfloat16 factors."""

import numpy as np
import pytest

import embertide as et
from embertide import _core
from embertide.features import Ids
from helpers import contents, run, run_json
from twin import Twin


@pytest.fixture(scope="module")
def many_fields():
    """More fields of one width than are gathered together, with others between them."""
    rng = np.random.default_rng(0)
    columns = {f"f{i:02}": rng.integers(0, 50, 700) for i in range(40)}
    columns["f21"] = [rng.integers(0, 9, size).tolist() for size in rng.integers(0, 4, 700)]
    widths = {"f18": 1, "f19": 3, "f30": 16, "f31": 16}
    features = [Ids(name, dim=widths.get(name, 4)) for name in columns]
    columns["click"] = columns["f00"] % 2
    return et.Dataset(columns, "click", 700, features=features, shuffle=False)


def test_scores_of_mixed_fields_match_pytorch(level, many_fields):
    halves = {name: et.TableOptions(rows="fp16") for name in ("f05", "f06", "f31")}
    model = et.models.MLP(many_fields.schema, hidden=[20], tables=halves, optimizer=et.Adam(0.1))
    model.fit(many_fields, epochs=2, verbose=False)
    batches = list(many_fields)
    wanted = Twin(model, batches).scores(batches).ravel()
    assert wanted.std() > 0.01
    np.testing.assert_allclose(model.predict(many_fields), wanted, atol=2e-6)


def test_a_whole_run_has_the_same_bits_on_any_threads(clicks):
    data = et.Dataset(clicks / "train", "click", 1000)
    found = []
    for threads in (1, 2, 64):
        model = et.models.DCN(data.schema, 8, [400, 400], dropout=0.2, threads=threads)
        model.fit(data, verbose=False)
        found.append(
            (model.predict(data).tobytes(), [contents(model.store[name]) for name in model.store])
        )
    np.testing.assert_equal(found[1], found[0])
    np.testing.assert_equal(found[2], found[0])


def test_bf16_is_close_to_float32_or_says_that_it_is_not_used(tmp_path, clicks):
    job = ["train", clicks / "train", "--label", "click", "--eval", clicks / "test"]
    job += ["--batch-size", 128, "--epochs", 2, "--patience", 1]
    exact = run_json(*job, "--out", tmp_path / "exact")
    done = run(*job, "--out", tmp_path / "rounded", "--precision", "bf16")
    assert done.returncode == 0, done.stderr
    scores = {
        (name, precision): et.load(tmp_path / name, precision=precision).predict(clicks / "test")
        for name in ("exact", "rounded")
        for precision in ("fp32", "bf16")
    }
    kept = "this CPU keeps float32" in done.stderr
    for other in ("rounded", "fp32"), ("exact", "bf16"):
        assert np.array_equal(scores[other], scores["exact", "fp32"]) == kept
        np.testing.assert_allclose(scores[other], scores["exact", "fp32"], atol=0.03)
    rounded = run_json("evaluate", tmp_path / "rounded", clicks / "test", "--precision", "bf16")
    assert rounded["auc"] == pytest.approx(exact["auc"], abs=0.003)


@pytest.mark.parametrize("device", ["cpu", "device"])
def test_a_run_resumes_in_its_own_precision(device, tmp_path, clicks, caplog):
    if device != "cpu" and not (device := _core.device_kind()):
        pytest.skip("the build has no back end for devices")
    job = {"label": "click", "hidden": [32], "epochs": 1, "device": device, "verbose": False}

    def train(name, **options):
        et.train(clicks / "train", tmp_path / name, **job, **options)
        return et.load(tmp_path / name).predict(clicks / "test")

    whole = train("whole", precision="bf16")
    train("cut", precision="bf16", max_steps=5)
    model = et.load(tmp_path / "cut", device=device)
    train("cut", resume=True, max_steps=10)
    np.testing.assert_array_equal(train("cut", resume=True), whole)
    model.fit(clicks / "train", resume=True, verbose=False)
    assert contents(model.store["id_0"]) == contents(et.load(tmp_path / "whole").store["id_0"])
    assert "had the precision" not in caplog.text
    train("cut", resume=True, precision="fp32")
    assert "the run had the precision bf16, and goes on in fp32" in caplog.text


def test_a_cpu_refuses_tf32(many_fields):
    with pytest.raises(ValueError, match="'tf32' needs the device 'cuda'"):
        et.models.MLP(many_fields.schema, precision="tf32")
