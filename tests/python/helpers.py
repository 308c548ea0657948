import json
import subprocess
import sys

import numpy as np

COMMAND = [sys.executable, "-m", "embertide"]


def run(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def run_json(*arguments):
    done = run(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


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


def folder_bytes(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}
