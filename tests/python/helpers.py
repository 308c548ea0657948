import itertools
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import embertide as et

COMMAND = [sys.executable, "-m", "embertide"]


def run(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def run_json(*arguments):
    done = run(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def assert_all_end(pids):
    wait_for(lambda: not any(map(is_running, pids)), 30)


def contents(table):
    """Every row's bytes, by key."""
    return {
        key: row.tobytes()
        for keys, rows in table.chunks()
        for key, row in zip(keys.tolist(), rows, strict=True)
    }


def bags_of(data, column):
    return [
        bag.tolist()
        for batch in data
        for bag in np.split(batch.keys(column), batch.offsets(column)[1:-1])
    ]


def rows_of(data, **options):
    """Every value of a pass, by feature, in a form that compares exactly."""
    schema = options.get("schema") or data.schema
    found = {name: [] for name in (*schema.labels, *schema.dense, *schema.sparse)}
    for batch in data.batches(**options):
        for place, name in enumerate(schema.labels):
            found[name] += batch.labels[:, place].tolist()
        for name in schema.dense:
            found[name] += batch.values(name).tolist()
        for name in schema.sparse:
            keys, ends = batch.keys(name).tolist(), batch.offsets(name).tolist()
            if batch.key_weights(name) is not None:
                keys = list(zip(keys, batch.key_weights(name).tolist(), strict=True))
            found[name] += [keys[begin:end] for begin, end in itertools.pairwise(ends)]
    return found


def raw(column, **options):
    """A number as it stands, with a value that marks the missing ones."""
    return et.features.Number(column, missing=-7777, log=False, standardise=False, **options)


def folder_bytes(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}
