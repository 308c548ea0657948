"""Times the adaptors beside the models that they speed up, and beside TorchRec's fused tables."""

import argparse
import dataclasses
import functools

from figures import record
from processes import Worker
from speed import TUNED_ALLOCATOR, compare
from workloads import WORKLOADS, write_round

# For each case: its workload, its module, our class, and each peer's class with our target over it.
CASES = {
    "wide": ("wide", "frameworks_torch", "Accelerated", {"Modules": 2.5}),
    "mlp": ("mlp", "frameworks_torch", "Accelerated", {"Modules": 1.5}),
    "table": ("table", "frameworks_torch", "Collection", {"Packed": 4, "Fbgemm": 1.5}),
    "keras": ("mlp", "frameworks_keras", "Accelerated", {"Layers": 2, "CompiledLayers": 2}),
}
# How the manual names each case and peer.
ROWS = {
    ("wide", "Modules"): "`accelerate` on `wide`, against 400 sparse `nn.Embedding` modules",
    ("mlp", "Modules"): "`accelerate` on `mlp`, against 26 such modules",
    ("table", "Packed"): "`EmbeddingCollection` on `table`, against one packed `nn.Embedding`",
    ("table", "Fbgemm"): "`EmbeddingCollection` on `table`, against FBGEMM's fused tables",
    ("keras", "Layers"): "Keras on `mlp`, against its `Embedding` layers",
    ("keras", "CompiledLayers"): "Keras on `mlp`, against those layers under XLA",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for name in options.cases:
        kind, module, ours, peers = CASES[name]
        steps = {"table": 60, "keras": 8}.get(name, 20)
        workload = dataclasses.replace(WORKLOADS[kind], steps=steps)
        sides = {}
        for each in (ours, *peers):
            sides[each] = [
                Worker(module, each, workload, environment=environment)
                for environment in ({}, TUNED_ALLOCATOR)
            ]
        write = functools.partial(write_round, workload)
        times = compare(name, sides, write, workload.steps, peers, options.rounds)
        for peer, (own, theirs) in times.items():
            record("frameworks", ROWS[name, peer], ours=own, peer=theirs, ratio=theirs / own)


if __name__ == "__main__":
    main()
