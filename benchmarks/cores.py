"""How a step scales: measured on this machine's cores, and estimated for more from a record."""

import argparse
import dataclasses
import functools
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import embertide as et
from embertide import _core
from embertide._data.reading.reader import MOST_THREADS as MOST_DECODERS
from figures import record
from replay import BARRIER, Loop, Step, averaged, stages
from workloads import DIM, WORKLOADS, Workload, new_model, read_round, write_round

SERIAL_TARGET = 0.02
SPEED_UP_TARGETS = {32: 20}
CROWD = 64  # threads, on however few cores
STEP_MARK = "store.cpp apply"  # a loop that each step has once


class Runner:
    """Trains one model, or one table, on a number of threads."""

    def __init__(self, workload: Workload, threads: int) -> None:
        self.workload, self.threads = workload, threads
        self.model: et.Model | None = None

    @functools.cached_property
    def table(self) -> tuple[et.Store, et.Table]:
        store = et.Store(threads=self.threads)
        return store, store.table("all", DIM, et.Adam())

    def prepared(self, path: Path) -> functools.partial[object]:
        """The call that takes a round's steps."""
        if not self.workload.hidden:
            batches = np.split(read_round(path)[2], self.workload.steps)
            gradient = np.ones((*batches[0].shape, DIM), np.float32)
            return functools.partial(self.update_table, *self.table, batches, gradient)
        data = et.Dataset(path, "click", self.workload.batch)
        self.model = self.model or new_model(self.workload, data.schema, threads=self.threads)
        return functools.partial(self.model.fit, data, verbose=False)

    @staticmethod
    def update_table(
        store: et.Store, table: et.Table, batches: list[np.ndarray], gradient: np.ndarray
    ) -> None:
        for ids in batches:
            table.lookup(ids)
            table.add_gradients(ids, gradient)
            store.step()


def measure(name: str, folder: Path, rounds: int) -> float:
    """All cores' rate over one's. The thread counts take turns, and the first round warms up."""
    workload = dataclasses.replace(WORKLOADS[name], steps=WORKLOADS[name].steps // 4)
    cores = _core.usable_cores()
    counts = sorted({2**power for power in range(cores.bit_length())} | {cores, CROWD})
    times: dict[Runner, list[float]] = {Runner(workload, count): [] for count in counts}
    for number in range(rounds + 1):
        path = write_round(workload, folder, number)
        for runner, found in times.items():
            train = runner.prepared(path)
            started = time.perf_counter()
            train()
            found.append((time.perf_counter() - started) / workload.steps)
    steps = {runner.threads: statistics.median(found[1:]) for runner, found in times.items()}
    print(f"{name}, batch {workload.batch}, measured on {cores} cores")
    for threads, step in steps.items():
        print(f"  {threads:3} threads {step * 1e3:8.1f} ms a step, {steps[1] / step:.2f} times one")
    return steps[1] / steps[cores]


def recorded_step(workload: Workload, paths: list[Path], cores: int) -> Step:
    """Of a mean step, whose work is cut for `cores` and done on one thread."""
    runner = Runner(workload, cores)
    runner.prepared(paths[0])()
    train = runner.prepared(paths[1])
    _core.start_loop_record()
    others = time.thread_time() - time.process_time()
    train()
    others += time.process_time() - time.thread_time()
    own, reading = [], []
    for thread, file, function, before, tasks in _core.take_loops():
        loop = Loop(f"{Path(file).name} {function}", before / 1e9, [task / 1e9 for task in tasks])
        (reading if thread else own).append(loop)
    # Whole steps, without what starts and ends a run.
    marks = [place for place, loop in enumerate(own) if loop.name == STEP_MARK]
    trainer = averaged(stages(own[marks[0] : marks[-1]], cores), len(marks) - 1)
    batches = averaged(stages(reading, cores), workload.steps)
    decoding = others / workload.steps - sum(stage.work for stage in batches.values())
    return Step(cores, trainer, batches, max(decoding, 0), MOST_DECODERS)


def verdict(met: bool, target: str) -> str:
    return f", target {target}, {'met' if met else 'MISSED'}"


def show(step: Step, one_core: float, judged: bool, lines: int) -> None:
    speed_up, serial = one_core / step.seconds(), step.serial_share(step.trainer)
    target = SPEED_UP_TARGETS.get(step.cores) if judged else None
    bounds = step.bounds()
    print(
        f"  {step.cores} cores: {speed_up:.1f} times one"
        f"{verdict(speed_up >= target, str(target)) if target else ''};"
        f" {step.seconds() * 1e3:.2f} ms a step, bound by {max(bounds, key=bounds.__getitem__)};"
        f" {step.work() * 1e3:.1f} ms of work"
    )
    print(
        f"    serial share {serial:.2%}"
        f"{verdict(serial <= SERIAL_TARGET, f'{SERIAL_TARGET:.0%}') if judged else ''};"
        f" {step.serial_share(step.batches):.2%} more in making batches"
    )
    for title, thread in {"the trainer": step.trainer, "making batches": step.batches}.items():
        barriers = sum(stage.barriers for stage in thread.values())
        print(f"    {title}: {bounds[title] * 1e3:.2f} ms, {barriers:.1f} barriers")
        idle = {name: stage.elapsed - stage.work / step.cores for name, stage in thread.items()}
        for name in sorted(idle, key=idle.__getitem__, reverse=True)[:lines]:
            stage = thread[name]
            cut = f"{stage.tasks:.0f} tasks in {stage.barriers:.1f} loops" if stage.barriers else ""
            print(
                f"      {idle[name] * 1e3:6.2f} ms idle of {stage.elapsed * 1e3:6.2f}"
                f"  {name:56}{cut}".rstrip()
            )
    print(f"    decoding: {bounds['decoding'] * 1e3:.2f} ms")


def estimate(name: str, folder: Path, options: argparse.Namespace) -> None:
    steps = options.steps or (3 if name == "dcn" else 8)
    workload = dataclasses.replace(WORKLOADS[name], batch=options.batch, steps=steps)
    paths = [write_round(workload, folder, number) for number in range(2)]
    one_core = recorded_step(workload, paths, 1).seconds()
    print(f"{name}, batch {workload.batch}: {one_core * 1e3:.1f} ms a step on one core")
    found = {cores: recorded_step(workload, paths, cores) for cores in options.cores}
    for step in found.values():
        show(step, one_core, name in ("mlp", "dcn"), options.stages)
    if {8, 32, 64} <= found.keys():
        on_8, on_32, on_64 = (one_core / found[cores].seconds() for cores in (8, 32, 64))
        serial = found[32].serial_share(found[32].trainer)
        record("replay", name, serial=serial, on_8=on_8, on_32=on_32, on_64=on_64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = {"nargs": "*", "choices": list(WORKLOADS)}
    parser.add_argument("--measure", **names, default=["table", "mlp", "dcn"])
    parser.add_argument("--rounds", type=int, default=3, help="of a measurement")
    parser.add_argument("--replay", **names, default=["mlp", "dcn"])
    parser.add_argument("--cores", type=int, nargs="+", default=[8, 32, 64], help="to replay for")
    parser.add_argument("--batch", type=int, default=16384, help="of a replay")
    parser.add_argument("--steps", type=int, help="to record, 2 or more")
    parser.add_argument("--stages", type=int, default=4, help="how many of the idlest to name")
    options = parser.parse_args()
    gains = {}
    for name in options.measure:
        with tempfile.TemporaryDirectory() as folder:
            gains[name] = measure(name, Path(folder), options.rounds)
    if {"mlp", "dcn"} <= gains.keys():
        least, most = sorted([gains["mlp"], gains["dcn"]])
        record("threads", "mlp and dcn", cores=_core.usable_cores(), least=least, most=most)
    if options.replay:
        print(
            "An estimate that ignores memory bandwidth: tasks are timed on one thread, and replayed"
            f" with {BARRIER * 1e6:.0f} microseconds for each barrier."
        )
    for name in options.replay:
        with tempfile.TemporaryDirectory() as folder:
            estimate(name, Path(folder), options)


if __name__ == "__main__":
    main()
