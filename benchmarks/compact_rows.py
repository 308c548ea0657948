"""A step's time with compact rows, against rows of floats with Adam, all in memory."""

import statistics
import tempfile
from pathlib import Path

import embertide as et
from embertide_side import EmbertideSide
from workloads import DIM, WORKLOADS, Workload, new_model, write_round

ROUNDS = 7
KINDS = [("fp32", "Adam"), ("fp32", "RowWiseAdam"), ("fp16", "Adam"), ("fp16", "RowWiseAdam")]


def new_side(workload: Workload, first: Path, rows: str, optimizer: str) -> EmbertideSide:
    side = EmbertideSide(workload, optimizer)
    side.store = et.Store()
    side.table = side.store.table("all", DIM, side.optimizer, rows=rows)
    if workload.hidden:
        schema = et.Dataset(first, "click").schema
        side.model = new_model(workload, schema, optimizer=side.optimizer, rows=rows)
    return side


def main() -> None:
    for name in ("table", "mlp"):
        workload = WORKLOADS[name]
        with tempfile.TemporaryDirectory() as folder:
            paths = [write_round(workload, Path(folder), number) for number in range(ROUNDS)]
            sides = [new_side(workload, paths[0], *kind) for kind in KINDS]
            rounds = [[side.run(path) for side in sides] for path in paths][1:]
        for i, (rows, optimizer) in enumerate(KINDS):
            step = statistics.median(each[i] for each in rounds) / workload.steps
            ratio = statistics.median(each[i] / each[0] for each in rounds)
            print(f"{name}, {rows}, {optimizer}: {step * 1000:.2f} ms a step, {ratio:.2f} times")


if __name__ == "__main__":
    main()
