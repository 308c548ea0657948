import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run(name, flags):
    return runpy.run_path(str(EXAMPLES / name))["main"](flags.split())


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
@pytest.mark.slow
def test_taobao_three_ways(caplog):
    flags = "--steps 8 --batch-size 128 --hidden 16 --most-ids 500 --lr 0.5"
    plain, accelerated, with_reader = run("taobao_dcn_v2.py", flags).values()
    assert "alone" not in caplog.text
    assert with_reader == pytest.approx(accelerated, rel=1e-5)
    assert accelerated == pytest.approx(plain, rel=0.02)
    assert accelerated[1] < accelerated[0]


def test_two_labels_goes_on_from_its_save(tmp_path):
    whole = run("two_labels.py", f"--out {tmp_path}/whole --steps 40 --every 20")
    assert min(whole) > 0.8
    halves = [run("two_labels.py", f"--out {tmp_path}/halves --steps 20 --every 20") for _ in "ab"]
    assert halves[0] != halves[1] == whole


def test_a_published_deepfm(caplog):
    flags = "--fields 3 --ids 1000 --batch-size 256 --steps 20"
    plain, accelerated = run("rechub_deepfm.py", flags).values()
    assert not caplog.text
    # Once rounding flips a ReLU, at a step that depends on the processor, the two drift apart.
    assert accelerated == pytest.approx(plain, rel=0.05)
    assert accelerated[:5] == pytest.approx(plain[:5], rel=1e-5)
    assert accelerated[-1] < 0.9 * accelerated[0]


def test_hugectrs_second_pass_starts_from_the_firsts_rows(tmp_path):
    untrained, first, carried_over, second = run(
        "hugectr_passes.py", f"--out {tmp_path} --rows 10000"
    )
    assert untrained < 0.6
    assert min(first, carried_over) > 0.8
    assert second > carried_over
