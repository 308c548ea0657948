"""Times Embertide beside PyTorch on one GPU, and a table of ten times the device budget."""

import argparse
import functools

from processes import Worker
from speed import compare
from workloads import DIM, WORKLOADS, write_round

TARGETS = {"table": 5.0, "dcn": 2.0}
TIERED = WORKLOADS["mlp"]
TIERED_BYTES = sum(TIERED.sizes) * DIM * 3 * 4  # Adam keeps two more floats for each


def sides_of(name: str, device: str) -> dict[str, list[Worker]]:
    if name == "tiered":
        return {
            label: [Worker("gpu_sides", "Filled", TIERED, device, budget)]
            for label, budget in (("a tenth fits", TIERED_BYTES // 10), ("all fits", None))
        }
    workload, peers_device = WORKLOADS[name], "cpu" if device == "emulated" else device
    return {
        "Embertide": [
            Worker("gpu_sides", "Model" if workload.hidden else "Table", workload, device)
        ],
        "PyTorch": [Worker("pytorch_peer", "PyTorchSide", workload, peers_device)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*WORKLOADS, "tiered"])
    parser.add_argument("--device", default="cuda", help="`emulated` only tries this script out")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.cases:
        workload = WORKLOADS.get(name, TIERED)
        compare(
            name,
            sides_of(name, options.device),
            functools.partial(write_round, workload),
            workload.steps,
            {"all fits": 0.8} if name == "tiered" else {"PyTorch": TARGETS.get(name)},
            options.rounds,
        )


if __name__ == "__main__":
    main()
