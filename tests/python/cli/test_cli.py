import json
import os
import pty
import resource
import signal
import subprocess
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import embertide as et
from embertide._cli.main import main
from helpers import COMMAND, folder_bytes, run, run_json


@pytest.fixture
def train(clicks, tmp_path):
    return ["train", str(clicks / "train"), "--label", "click", "--out", str(tmp_path / "model")]


@pytest.mark.slow
def test_criteo_with_no_other_flag(public_data, tmp_path):
    train, test = (public_data / "criteo" / f"{name}.tsv.gz" for name in ("train", "test"))
    result = run_json("train", train, "--label", "c0", "--eval", test, "--out", tmp_path / "model")
    assert result["rows"] == 70_000 * result["chosen"]["epochs"]
    assert result["auc"] >= 0.755
    model = et.load(tmp_path / "model")
    assert model.schema.dense == tuple(f"c{i}" for i in range(1, 14))

    rows = pd.read_csv(test, sep="\t", header=None, dtype=str)
    rows.iloc[:, 1:].to_csv(tmp_path / "unlabelled.tsv", sep="\t", header=False, index=False)
    scores = model.predict(tmp_path / "unlabelled.tsv")
    assert roc_auc_score(rows[0].astype(int), scores) == pytest.approx(result["auc"], abs=1e-6)
    with pytest.raises(ValueError, match="short of exactly the label column"):
        model.evaluate(tmp_path / "unlabelled.tsv")


def test_train_evaluate_predict_inspect(train, clicks, tmp_path):
    flags = ["--model", "mlp", "--dim", 4, "--hidden", "8,8", "--dropout", 0.1, "--epochs", 2]
    flags += ["--optimizer", "adagrad", "--lr", 0.1, "--ignore", "id_3", "--threads", 1]
    trained = run_json(*train, *flags, "--eval", clicks / "test")
    assert (trained["rows"], trained["keys"]) == (12_800, 150)
    assert trained["samples_per_second"] > 0
    model = tmp_path / "model"
    scores = run_json("evaluate", model, clicks / "test", "--threads", 1)
    assert scores == {"rows": 2000} | {
        n: trained[n] for n in ("auc", "logloss", "rmse", "calibration")
    }
    for name, reader in {"s.csv": pd.read_csv, "s.parquet": pd.read_parquet}.items():
        run_json("predict", model, clicks / "test", "--out", tmp_path / name)
        written = reader(tmp_path / name)
        assert list(written) == ["score"]
        np.testing.assert_allclose(written["score"], et.load(model).predict(clicks / "test"), 1e-6)
    described = run_json("inspect", model)
    assert (described["model"], described["steps"], described["keys"]) == ("mlp", 50, 150)
    assert described["tables"][0]["optimizer"]["lr"] == 0.1
    assert "hidden1" in run("inspect", model).stdout


def test_check_names_what_is_in_use():
    done = run("check", "--threads", 3, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    found = json.loads(done.stdout)
    assert (found["kernels"], found["threads"]) == (found["levels"][-1], 3)
    assert "OpenBLAS" in found["blas"]


def test_generate_repeats_follows_its_power_law_and_overwrites_nothing(tmp_path):
    flags = ["--rows", 50_000, "--ids", "1000,7", "--dense", 1, "--exponent", 1.5]
    first, second = (run_json("generate", "--out", tmp_path / name, *flags) for name in "ab")
    assert first == second
    assert folder_bytes(tmp_path / "a") == folder_bytes(tmp_path / "b")
    rows = pd.read_parquet(tmp_path / "a")
    assert (rows["id_1"].nunique(), rows["click"].mean()) == (7, first["click_rate"])
    mass = -np.diff(np.arange(1, 5) ** -0.5) / (1 - 1001**-0.5)
    np.testing.assert_allclose(rows["id_0"].value_counts(normalize=True)[:3], mass, atol=0.01)
    assert "not a new or empty folder" in run("generate", "--out", tmp_path / "a").stderr


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--eval", "nowhere.csv"], "nowhere.csv"),
        (["--label", "clik"], "did you mean 'click'"),
        (["--label", "dense_0"], "column 'dense_0': a label must be"),
        (["--label", "click,id_0"], "column 'id_0': a label must be"),
        (["--dense", "nope*"], "nope*"),
        (["--dense", "id_0", "--sparse", "id_*"], "both dense and sparse"),
        (["--ignore", "*"], "no feature columns"),
        (["--batch-size", "0"], "--batch-size"),
        (["--hidden", "8,x"], "--hidden"),
        (["--dropout", "1"], "--dropout"),
        (["--lr", "nan"], "--lr"),
        (["--model", "mlp", "--cross-layers", "2"], "--cross-layers"),
        (["--frobnicate"], "--frobnicate"),
        (["--optimizer", "sgd", "--lr", "1e9"], "learning rate"),
    ],
)
def test_a_mistake_gets_one_message(train, tmp_path, capsys, flags, named):
    with pytest.raises(SystemExit) as stop:
        raise SystemExit(main([*train, *flags]))
    out, err = capsys.readouterr()
    assert stop.value.code != 0
    assert (out, err.count("error")) == ("", 1)
    assert named in err.splitlines()[-1]
    assert not (tmp_path / "model").exists()


def test_out_never_destroys_other_files(train, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "thesis.txt").write_text("mine")
    done = run(*train)
    assert done.returncode == 1
    assert "thesis.txt" in done.stderr
    assert "epoch" not in done.stderr
    assert folder_bytes(tmp_path / "model") == {"thesis.txt": b"mine"}


def test_a_failed_save_leaves_the_earlier_model(train, tmp_path):
    run_json(*train)
    before = folder_bytes(tmp_path / "model")
    limit = (100_000, 100_000)
    done = run(*train, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert folder_bytes(tmp_path / "model") == before


def test_a_terminal_shows_a_bar_and_ctrl_c_stops_the_run(train):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, *train, "--epochs", "1000000", "--batch-size", "1"],
        stderr=theirs,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(theirs)
    try:
        shown = b""
        while b" left" not in shown:
            shown += os.read(ours, 4096)
        assert b"/s, loss " in shown
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    finally:
        process.kill()
        os.close(ours)


def test_column_names_stay_text(tmp_path):
    (tmp_path / "a.csv").write_text("y,[bold]x[/],\x1b[2Jz\n1,a,b\n0,c,d\n")
    trained = run("train", tmp_path / "a.csv", "--label", "y", "--out", tmp_path / "model")
    for shown in (trained.stderr, run("inspect", tmp_path / "model").stdout):
        assert "[bold]x[/]" in shown
        assert "\x1b" not in shown


def test_the_data_is_read_while_the_model_is_built(train, tmp_path, monkeypatch):
    from embertide._data.formats.columnar import ParquetSplit
    from embertide._tools.training.start import Start

    tasks, make, passes, began = ParquetSplit.tasks, Start.open, [], threading.Event()

    def watched_tasks(split, *arguments, peek=False, **options):
        if not peek:
            passes.append(split.name)
            began.set()
        return tasks(split, *arguments, peek=peek, **options)

    def late_model(*arguments, **options):
        assert began.wait(60)
        return make(*arguments, **options)

    def scores(*flags):
        assert main([*train, "--epochs", "1", *flags]) == 0
        return et.load(tmp_path / "model").predict(train[1])

    wanted = scores("--keep-spelling")  # which reads only once it has the model
    monkeypatch.setattr(ParquetSplit, "tasks", watched_tasks)
    monkeypatch.setattr(Start, "open", late_model)
    assert np.array_equal(scores(), wanted)
    assert len(passes) == 2 * len(set(passes))  # to train, and to predict
    assert main([*train, "--epochs", "1", "--device", "cuda:999"]) != 0
