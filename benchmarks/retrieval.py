"""Trains both models that recommend on Amazon Beauty, with no flags, and times SASRec's step and
the search beside PyTorch and NumPy."""

import argparse
import functools
import gzip
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import embertide as et
from figures import record
from processes import Worker
from speed import TUNED_ALLOCATOR

BEAUTY = Path(__file__).resolve().parents[2] / "shared/data/amazon-beauty/Beauty.txt.gz"
TARGETS = {"two_tower": (0.06, 0.032), "sasrec": (0.085, 0.050)}
MOST_SECONDS = 900
STEPS = 30


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def beauty() -> dict[int, list[int]]:
    with gzip.open(BEAUTY) as lines:
        return {user: items for user, *items in (map(int, line.split()) for line in lines)}


def as_table(lists: dict[int, list[int]], part: slice) -> pa.Table:
    rows = [(u, item, t) for u, items in lists.items() for t, item in list(enumerate(items))[part]]
    return pa.table(dict(zip(("user", "item", "ts"), zip(*rows, strict=True), strict=True)))


def quality(folder: Path) -> None:
    for model, (recall, ndcg) in TARGETS.items():
        command = f"-m embertide train events.parquet --model {model} --user user --item item"
        command += f" --time ts --eval last.parquet --out {model} --json"
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *command.split()], cwd=folder, capture_output=True, check=True
        )
        seconds, found = time.perf_counter() - started, json.loads(done.stdout)
        met = found["recall"] >= recall and found["ndcg"] >= ndcg and seconds < MOST_SECONDS
        print(
            f"{model}: recall@10 {found['recall']:.4f}, NDCG@10 {found['ndcg']:.4f}, coverage "
            f"{found['coverage']:.2f}, {len(found['epochs'])} epochs in {seconds:.0f} s; targets "
            f"{recall}, {ndcg} and {MOST_SECONDS} s, {verdict(met)}",
            flush=True,
        )
        record(
            "recommending",
            model,
            recall=found["recall"],
            ndcg=found["ndcg"],
            coverage=found["coverage"],
            seconds=seconds,
        )
    popular = found["popularity"]
    print("popular items: recall@10 {recall:.4f}, NDCG@10 {ndcg:.4f}".format(**popular))
    record("recommending", "popular items", recall=popular["recall"], ndcg=popular["ndcg"])


def medians(rounds: int, sides: dict[str, Callable[[], float]]) -> dict[str, float]:
    """The sides take turns, after one round to warm up."""
    found = [{name: side() for name, side in sides.items()} for _ in range(rounds + 1)][1:]
    return {name: statistics.median(each[name] for each in found) for name in sides}


def step_rate(folder: Path, lists: dict[int, list[int]], rounds: int) -> None:
    """Each peer has a process, with the allocator as installed or tuned. The faster counts."""
    events = et.Events(folder / "events.parquet", "user", "item", "ts")
    model = et.models.SASRec(events.schema)

    def ours() -> float:
        return model.fit(events, epochs=1, max_steps=STEPS, verbose=False)["samples_per_second"]

    earlier = [items[:-1] for items in lists.values()]
    kinds, allocators = ("padded", "packed"), {"": None, " tuned": TUNED_ALLOCATOR}
    peers = {
        kind + name: Worker(
            "retrieval_peer", "Peer", earlier, STEPS, kind == "packed", environment=own
        )
        for kind in kinds
        for name, own in allocators.items()
    }
    sides = {name: functools.partial(peer.call, "rate") for name, peer in peers.items()}
    found = medians(rounds, {"ours": ours} | sides)
    for peer in peers.values():
        peer.close()
    rates = found | {kind: max(found[kind + name] for name in allocators) for kind in kinds}
    ratios = {kind: rates["ours"] / rates[kind] for kind in kinds}
    for kind, pads in zip(
        kinds, ("everywhere but in its loss", "only in its attention"), strict=True
    ):
        record("sasrec_rate", pads, ours=rates["ours"], peer=rates[kind], ratio=ratios[kind])
    print(
        f"sasrec: {rates['ours']:,.0f} events a second. PyTorch, with no padding in its loss: "
        f"{rates['padded']:,.0f}, so {ratios['padded']:.2f} times, target 2, "
        f"{verdict(ratios['padded'] >= 2)}. With padding in its attention alone: "
        f"{rates['packed']:,.0f}, so {ratios['packed']:.2f} times",
        flush=True,
    )


def search_rate(folder: Path, lists: dict[int, list[int]], rounds: int) -> None:
    """NumPy is given all vectors. Ours computes them too, and spells out the ids."""
    model, seen = et.load(folder / "sasrec"), [lists[user][:-1] for user in sorted(lists)]
    table = model.item_vectors()
    ids, items = np.array(table["item"]), np.array(table["vector"].to_pylist(), np.float32)
    rows = {"user": sorted(lists), "item_history": [each[-50:] for each in seen], "item": ids[0]}
    users = model.predict(rows, output="user")
    owners = np.repeat(np.arange(len(seen)), list(map(len, seen)))
    places, found = ids.searchsorted(np.concatenate(seen)), {}

    def numpy(block: int) -> np.ndarray:
        parts = []
        for first in range(0, len(users), block):
            scores = users[first : first + block] @ items.T
            own = slice(*owners.searchsorted([first, first + block]))
            scores[owners[own] - first, places[own]] = -np.inf
            top = np.argpartition(scores, -10, axis=1)[:, -10:]
            order = np.argsort(-np.take_along_axis(scores, top, 1), axis=1)
            parts.append(np.take_along_axis(top, order, 1))
        return ids[np.concatenate(parts)].ravel()

    def timed(name: str, work: Callable[[], np.ndarray]) -> Callable[[], float]:
        def run() -> float:
            started = time.perf_counter()
            found[name] = work()
            return time.perf_counter() - started

        return run

    works = {f"numpy {block}": lambda block=block: numpy(block) for block in (128, 512, 2048)}
    works["ours"] = lambda: np.array(model.recommend()["item"])
    seconds = medians(rounds, {name: timed(name, work) for name, work in works.items()})
    assert (found["ours"] == found["numpy 512"]).mean() > 0.999
    ours = seconds.pop("ours")
    ratio = min(seconds.values()) / ours
    record("search", "Amazon Beauty", ours=ours, peer=min(seconds.values()), ratio=ratio)
    print(
        f"all {len(users):,} users' top 10: {ours:.2f} s, and NumPy {min(seconds.values()):.2f} s, "
        f"so {ratio:.2f} times, target 1, {verdict(ratio >= 1)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, lists = parser.parse_args().rounds, beauty()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pq.write_table(as_table(lists, slice(-1)), folder / "events.parquet")
        pq.write_table(as_table(lists, slice(-1, None)), folder / "last.parquet")
        quality(folder)
        search_rate(folder, lists, rounds)
        step_rate(folder, lists, rounds)


if __name__ == "__main__":
    main()
