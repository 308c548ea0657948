"""The arithmetic behind benchmarks/cores.py, on schedules that are worked out by hand."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

replay = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/replay.py")))
Loop, Stage = replay.Loop, replay.Stage


@pytest.mark.parametrize(
    ("tasks", "cores", "seconds"),
    [
        ([], 4, 0),
        ([1, 2, 3], 1, 6),
        ([1, 2, 3], 8, 3),
        ([1] * 26, 8, 4),
        ([1, 1, 1, 1, 4], 2, 6),
        ([4, 1, 1, 1, 1], 2, 4),
    ],
)
def test_tasks_go_in_order_to_the_first_free_core(tasks, cores, seconds):
    assert replay.span(tasks, cores) == seconds


def test_a_loop_of_one_task_is_serial_and_has_no_barrier():
    loops = [Loop("a", 1, [2, 2, 2]), Loop("b", 3, [5]), Loop("a", 2, [1, 1])]
    assert replay.averaged(replay.stages(loops, 2), 2) == {
        "serial, up to a": Stage(1.5, 1.5),
        "a": Stage(4, pytest.approx(2.5 + replay.BARRIER, abs=1e-9), 1, 2.5),
        "serial, up to b": Stage(4, 4),
    }


def step(cores, batch_serial=1, decoding=3):
    trainer = replay.stages([Loop("train", 2, [1] * 32)], cores)
    batches = replay.stages([Loop("shuffle", batch_serial, [1] * 4)], cores)
    return replay.Step(cores, trainer, batches, decoding, decoders=4)


def test_one_core_does_all_of_the_work():
    assert step(1).seconds() == step(1).work() == 42
    assert step(8).serial_share(step(8).trainer) == 2 / 42


def test_the_slowest_stage_of_the_pipeline_sets_the_pace():
    assert step(8).seconds() == pytest.approx(2 + 4 + 8 / 8, abs=1e-3)
    assert step(8, batch_serial=9).seconds() == pytest.approx(9 + 1, abs=1e-3)
    assert step(8, decoding=80).seconds() == 80 / 4
