"""`embertide train` on several processes: started by itself, by a launcher, and on two hosts."""

import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import embertide as et
from helpers import COMMAND, assert_all_end, run, run_json, wait_for

MPIEXEC = os.path.join(sysconfig.get_path("scripts"), "mpiexec")
EPOCHS = 12


def flags(clicks, out, epochs=EPOCHS):
    settings = "--label click --model lr --batch-size 64 --checkpoint-every 50 --json --resume"
    given = [clicks / "train", "--eval", clicks / "test", "--out", out, "--epochs", epochs]
    return ["train", *map(str, given), *settings.split()]


@pytest.fixture(scope="module")
def check(clicks, tmp_path_factory):
    """Compares a finished run with that of one process."""

    @functools.cache
    def alone(epochs):
        out = tmp_path_factory.mktemp("one")
        return run_json(*flags(clicks, out, epochs)), out

    def compare(done, folder, epochs=EPOCHS):
        wanted, out = alone(epochs)
        assert done.returncode == 0, done.stderr
        result = json.loads(done.stdout)
        assert done.stderr.count("saved the model") == 1
        for name in ("rows", "keys", "auc", "logloss"):
            assert result[name] == pytest.approx(wanted[name], abs=1e-4)
        scores = [et.load(each).predict(clicks / "test") for each in (folder, out)]
        assert_allclose(*scores, atol=1e-4)
        assert not [name for name in os.listdir(folder) if os.path.isdir(folder / name)]

    return compare


def capture(command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def test_under_torchrun(clicks, tmp_path, check):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    check(capture([*torchrun, "-m", "embertide", *flags(clicks, tmp_path, 1)]), tmp_path, 1)


def test_a_mistake_is_told_once(clicks, tmp_path):
    done = run(*flags(clicks, tmp_path), "--processes", 2, "--weight", "absent")
    assert (done.returncode, done.stdout) == (1, "")
    assert len(done.stderr.splitlines()) == 1
    assert "absent" in done.stderr
    done = capture([MPIEXEC, "-n", "2", *COMMAND, *flags(clicks, tmp_path), "--processes", "3"])
    assert done.returncode != 0
    assert done.stderr.count("3 processes were asked for, but 2 are running") == 1


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(each) for task in tasks for each in task.read_text().split()]
    return children + [each for child in children for each in descendants(child)]


@pytest.mark.parametrize(
    ("victim", "number", "status", "message"),
    [
        ("worker", signal.SIGKILL, 1, "a process was killed by SIGKILL"),
        ("worker", signal.SIGTERM, 143, "with a checkpoint"),
        ("command", signal.SIGINT, 130, "with a checkpoint"),
        ("command", signal.SIGKILL, -9, ""),
    ],
)
def test_a_stopped_job_leaves_no_process_and_resumes_on_another_count(
    clicks, tmp_path, check, victim, number, status, message
):
    command = [*COMMAND, *flags(clicks, tmp_path, 100_000), "--processes", "2"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as job:
        wait_for(lambda: et.checkpoints(tmp_path))
        processes = descendants(job.pid)
        os.kill(processes[-1] if victim == "worker" else job.pid, number)
        out, errors = job.communicate(timeout=30)
    assert (job.returncode, out) == (status, "")
    assert message in errors
    assert "Traceback" not in errors
    assert_all_end(processes)
    if number == signal.SIGKILL:
        done = run(*flags(clicks, tmp_path), "--processes", 3 if victim == "worker" else 1)
        assert "resuming after step" in done.stderr
        check(done, tmp_path)


HOSTS = """
set -e
mount -t tmpfs none /run; mount -t sysfs none /sys
ip netns add far
ip link add near0 type veth peer name far0 netns far
ip addr add 10.77.0.1/24 dev near0
ip -n far addr add 10.77.0.2/24 dev far0
ip link set lo up; ip link set near0 up; ip -n far link set lo up; ip -n far link set far0 up
[ $# = 0 ] && exit
# MPI passes over a link that the kernel has not yet reported as up.
until [ -n "$(ip link | grep 'state UP')" ] && [ -n "$(ip -n far link | grep 'state UP')" ]
do sleep 0.1; done
"$@"
ip -n far -s -j link show far0 > "$TRAFFIC"
"""
# Stands in for ssh, which mpiexec calls with options, a host and a command.
REMOTE_SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
shift
exec ip netns exec far unshare --uts --ipc sh -c "hostname far; $*"
"""


def test_two_hosts(clicks, tmp_path, check):
    """Each is a network namespace, and all that they can reach is the cable between them."""
    inside = ["unshare", "--net", "--mount", *["--map-root-user"] * (os.getuid() != 0)]
    inside += ["sh", "-c", HOSTS, "hosts"]
    if not shutil.which("ip") or capture(inside).returncode != 0:
        pytest.skip("this machine does not allow network namespaces")
    (shell := tmp_path / "remote").write_text(REMOTE_SHELL)
    shell.chmod(0o755)
    launcher = [MPIEXEC, "-launcher", "ssh", "-launcher-exec", shell, "-localhost", "10.77.0.1"]
    launcher += ["-hosts", "10.77.0.1,10.77.0.2", "-n", "2"]
    command = [*inside, *launcher, *COMMAND, *flags(clicks, tmp_path / "model", 1)]
    environment = os.environ | {"TRAFFIC": str(tmp_path / "traffic"), "UCX_TLS": "tcp,self"}
    check(capture(command, env=environment), tmp_path / "model", 1)
    sent = json.loads((tmp_path / "traffic").read_text())[0]["stats64"]["tx"]["bytes"]
    assert sent > 100 * 300
