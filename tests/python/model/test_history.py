"""However a run is broken off and resumed, its history is that of an unbroken one."""

import json
import os
import signal

import pytest

import embertide as et
from embertide._model.scoring import Scoring


def records(folder):
    return [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]


@pytest.fixture
def fit(visits):
    data = et.Dataset(visits[:600], "click", 100, ignore="buy,spend,shelf")

    def fit(folder, **options):
        saved = et.checkpoints(folder)
        model = et.load(saved[-1]) if saved else et.models.LR(data.schema)
        options |= {"checkpoint_dir": folder, "checkpoint_every": 3, "resume": True}
        model.fit(data, data, 2, log_dir=folder, log_every=4, verbose=False, **options)
        return records(folder)

    return fit


def assert_same(found, wanted):
    assert found == [pytest.approx(each) for each in wanted]


def test_a_crash_after_any_record(fit, tmp_path):
    whole = fit(tmp_path / "whole")
    assert [each["step"] for each in whole] == [4, 6, 6, 6, 8, 12, 12, 12]
    for number, last in enumerate(whole):

        def crash(record, last=last):
            if (record["event"], record["step"]) == (last["event"], last["step"]):
                raise RuntimeError

        with pytest.raises(RuntimeError):
            fit(tmp_path / str(number), callbacks=[crash])
        assert_same(fit(tmp_path / str(number)), whole)
    assert_same(fit(tmp_path / "whole"), whole)


def test_a_signal_during_an_epochs_evaluation(fit, tmp_path, monkeypatch):
    evaluate = Scoring.evaluate

    def signalled(*arguments):
        os.kill(os.getpid(), signal.SIGTERM)
        return evaluate(*arguments)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Scoring, "evaluate", signalled)
        fit(tmp_path / "broken")
    assert_same(fit(tmp_path / "broken"), fit(tmp_path / "whole"))
