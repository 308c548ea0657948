"""What each process of `embertide.parallel` runs."""

import json
import os
import pickle
import sys
import time
import traceback

import cloudpickle

from .._base.output import writing
from . import group, shipping


def _leave_error(error: BaseException, folder: str, rank: int) -> None:
    story = f"raised in process {rank}:\n{''.join(traceback.format_exception(error)).rstrip()}"
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(story)
    path = os.path.join(folder, f"error-{time.monotonic_ns():020}-{rank}")
    with open(path, "wb") as file:
        cloudpickle.dump(error, file)
    os.rename(path, f"{path}.whole")


def main(engine: str, folder: str) -> None:
    with open(os.path.join(folder, "path.json")) as file:
        sys.path[:] = json.load(file)
    job = group.join(engine, None)
    try:
        result = shipping.receive(os.path.join(folder, "call"))()
        kinds = job.gather(type(result).__name__)
        path = os.path.join(folder, "result")
        if len(set(kinds)) == 1:
            shipping.send(result, path, keep=job.rank == 0)
        elif job.rank == 0:
            # Without the others, it cannot save a model, which then refuses to be pickled.
            with writing(path), open(path, "wb") as plain:
                cloudpickle.dump(result, plain)
        job.gather(None)
    except BaseException as error:
        _leave_error(error, folder, job.rank)
        sys.stdout.flush()
        job.engine.abort(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
