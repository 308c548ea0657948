"""What kills, signals and full disks leave, and whose scratch folders may be removed."""

import contextlib
import errno
import faulthandler
import fcntl
import os
import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import embertide as et
from embertide._base.output import replacing, replacing_folder
from embertide._base.scratch import scratch
from embertide._cli.main import main
from embertide._model.checkpoints import CheckpointFolder
from embertide._model.fit.history import History
from helpers import folder_bytes, run

# A command that waits for a signal after its first write, or its second if it writes several files.
PAUSED = """
import itertools, signal, sys, pyarrow.csv, pyarrow.parquet
from embertide._tools import generate
from embertide._cli.main import main

def pausing(base):
    class Writer(base):
        def write_table(self, *args, **options):
            super().write_table(*args, **options)
            if next(writes) == 1:
                print(flush=True)
                sys.stdin.readline()
    return Writer

signal.signal(signal.SIGHUP, signal.SIG_DFL)
generate.GROUP_CELLS, generate.GROUPS_PER_FILE = 4000, 1
writes = itertools.count(0 if sys.argv[1] in ("generate", "export") else 1)
pyarrow.csv.CSVWriter = pausing(pyarrow.csv.CSVWriter)
pyarrow.parquet.ParquetWriter = pausing(pyarrow.parquet.ParquetWriter)
sys.exit(main())
"""
WRITERS = {
    "convert": "convert {data} --out out/result.parquet",
    "csv": "predict {model} {data} --out out/result.csv",
    "generate": "generate --rows 300 --out out/result",
    "tables": "export {model} --format parquet --out out/result",
    "parquet": "predict {model} {data} --out out/result.parquet",
    "export": "export {model} --out out/result",
    "onnx": "export {model} --out out/result.onnx",
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def line(clicks, tmp_path_factory):
    data, folder = et.Dataset(clicks / "test", "click"), tmp_path_factory.mktemp("model")
    model = et.models.MLP(data.schema, 8, [16])
    model.fit(data, verbose=False)
    model.save(folder)
    return lambda name: [
        word.format(data=clicks / "test", model=folder) for word in WRITERS[name].split()
    ]


def started(code, *arguments):
    process = subprocess.Popen([sys.executable, "-c", code, *arguments], stdin=-1, stdout=-1)
    assert process.stdout.readline()
    return process


def hidden():
    return sorted(Path().rglob(".*"))


def move_to_another_host():
    [mark] = Path().rglob(f".embertide-host-{socket.gethostname()}")
    return mark.rename(mark.with_name(".embertide-host-far")).parent


@pytest.mark.parametrize("name", ["convert", "generate", "tables"])
def test_the_next_run_removes_what_a_kill_left(line, name):
    with started(PAUSED, *line(name)) as process:
        process.kill()
    assert hidden()
    assert not list(Path("out/result").glob("part-*"))
    assert main(line(name)) == 0
    assert not hidden()


@pytest.mark.parametrize(
    ("name", "number"),
    [("csv", signal.SIGTERM), ("tables", signal.SIGTERM), ("generate", signal.SIGHUP)],
)
def test_a_command_that_is_told_to_end_removes_its_drafts(line, name, number):
    with started(PAUSED, *line(name)) as process:
        assert hidden()
        process.send_signal(number)
    assert process.returncode == -number
    assert not hidden()


def test_a_program_that_is_told_to_end_removes_its_drafts_and_no_more_of_it_runs():
    code = """import os, signal
from embertide._base.output import replacing
try:
    with replacing("file") as draft:
        open(draft, "w").close()
        if not os.fork():
            signal.raise_signal(signal.SIGTERM)
        print(os.wait()[1], os.path.exists(draft), flush=True)
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            print("the second one waits too", flush=True)
finally:
    print("it went on", flush=True)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"{signal.SIGTERM} True", "the second one waits too"]
    assert (done.returncode, os.listdir()) == (-signal.SIGTERM, [])


def test_a_save_that_is_told_to_end_is_finished_first():
    code = """import embertide as et
store = et.Store()
store.table("t", 64).lookup(range(200_000))
print(flush=True)
store.save("saved")
input()"""
    with started(code) as process:
        while not any(Path("saved").glob("*.seg")):
            assert process.poll() is None
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not hidden()
    assert et.Store.load("saved").stats()["keys_in_memory"] == 200_000


def test_a_programs_own_handler_stays(line, monkeypatch):
    seen = []
    earlier = signal.signal(signal.SIGTERM, lambda number, _: seen.append(number))
    try:
        with monkeypatch.context() as patch:
            patch.setattr(
                "embertide._cli.commands.report", lambda *_: signal.raise_signal(signal.SIGTERM)
            )
            assert (main(line("convert")), seen) == (0, [signal.SIGTERM])
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        assert main(line("generate")) == 0
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        faulthandler.register(signal.SIGTERM, sys.__stderr__)  # which `signal` does not see
        with scratch("embertide-best-", "."):
            assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        faulthandler.unregister(signal.SIGTERM)
        with scratch("embertide-best-", "."):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGTERM, earlier)


def test_live_drafts_other_hosts_and_users_files_stay(line, capfd):
    Path("out/mine/work").mkdir(parents=True)
    Path("out/.notes.tmp").touch()
    Path(f"out/.embertide-draft-{'0' * 16}.tmp").symlink_to("mine")
    with started(PAUSED, *line("convert")) as process:
        before = hidden()
        assert main(line("convert")) == 0
        assert hidden() == before
        process.kill()
    far = move_to_another_host()
    assert main(line("convert")) == 0
    assert f"{far} may belong to a job on the host 'far'" in capfd.readouterr().err
    assert all(map(os.path.exists, [far / "work/draft", "out/mine/work", "out/.notes.tmp"]))


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_names_the_output_and_leaves_no_file(line, name):
    done = run(
        *line(name), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500,) * 2)
    )
    message = done.stderr.splitlines()[-1]
    assert done.returncode == 1
    assert "out/result" in message and "File too large" in message and "/." not in message
    assert not [path for path in Path().rglob("*") if path.is_file()] + hidden()


@pytest.mark.parametrize(
    ("record", "name"),
    [({"note": "x" * 600}, "history.jsonl"), (dict.fromkeys("abcdefghijklmnopq", 1.0), "tfevents")],
)
def test_a_full_disk_names_the_log(record, name):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    history = History("logs", 0)
    with pytest.raises(OSError, match=name), contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
        stack.enter_context(history)({"event": "evaluation", "total_step": 1, **record})


def test_only_a_writes_error_takes_the_outputs_name():
    with pytest.raises(FileNotFoundError, match="input"), replacing("output"):
        Path("input").read_text()
    with pytest.raises(OSError) as caught, replacing("output"):
        Path("/dev/full").write_text("x")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, "output")


def test_a_folder_is_replaced_whole_or_not_at_all():
    for name in ("first", "second"):
        with replacing_folder("rows") as draft:
            Path(draft, name).touch()
    with pytest.raises(KeyboardInterrupt), replacing_folder("rows") as draft:
        Path(draft, "third").touch()
        raise KeyboardInterrupt
    assert (os.listdir(), os.listdir("rows")) == (["rows"], ["second"])


def test_a_killed_callers_folder_is_private_and_goes_with_the_next(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    code = """import embertide as et
class Slow:
    def __reduce__(self):
        print(flush=True)
        input()
et.parallel(2)(print)(Slow())"""
    with started(code) as process:
        process.kill()
    [left] = tmp_path.glob("embertide-call-*")
    assert left.stat().st_mode & 0o777 == 0o700
    with scratch("embertide-best-", "."):
        assert not left.exists()
    assert not os.listdir()


def test_another_hosts_spill_folder_stays_and_the_job_goes_on(capfd):
    code = """import embertide as et
table = et.Store("4MB", ".").table("t", 16)
table.lookup(range(50_000))
print(flush=True)
input()"""
    with started(code) as process:
        process.kill()
    far = move_to_another_host()
    segments = set(far.glob("*.seg"))
    Path("embertide-spill-notes").mkdir()
    table = et.Store("4MB", ".").table("t", 16)
    table.lookup(range(50_000))
    assert set(Path().rglob("*.seg")) > segments == set(far.glob("*.seg")) != set()
    assert capfd.readouterr().err.count("may belong to a job on the host 'far'") == 1
    del table
    assert sorted(os.listdir()) == ["embertide-spill", "embertide-spill-notes"]


def held_from_afar(path, mode):
    """Only locks on regular files cross hosts."""
    file = open(path, "ab" if mode == fcntl.LOCK_EX else "rb")  # noqa: SIM115
    fcntl.flock(file, mode | fcntl.LOCK_NB)
    return file


@pytest.mark.parametrize(
    ("folder", "take"),
    [
        ("embertide-spill", lambda: et.Store(path=".")),
        ("checkpoints", lambda: CheckpointFolder(".", None).__enter__()),
    ],
)
def test_a_runs_locks_are_on_regular_files(folder, take):
    Path(folder).mkdir()
    lock = Path(folder, ".embertide-lock")
    with held_from_afar(lock, fcntl.LOCK_EX), pytest.raises(OSError, match="in use by another"):
        take()
    holder = take()
    with pytest.raises(BlockingIOError), lock.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    del holder


def test_readers_and_writers_of_a_saved_folder_meet_on_regular_files():
    store, folder = et.Store(), Path("saved")
    store.save(folder)
    before = folder_bytes(folder), folder.stat().st_mtime_ns
    et.Store.load(folder)
    assert (folder_bytes(folder), folder.stat().st_mtime_ns) == before
    with held_from_afar(folder / "embertide.json", fcntl.LOCK_SH):
        et.Store.load(folder)
        with pytest.raises(OSError, match="in use by another"):
            store.save(folder)
    with held_from_afar(folder / ".embertide-lock", fcntl.LOCK_EX):
        for action in (store.save, et.Store.load):
            with pytest.raises(OSError, match="in use by another"):
                action(folder)
    et.Store.load(folder)
    store.save(folder)
    assert not hidden()
