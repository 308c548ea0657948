"""Times each ready-made model beside the same model in PyTorch."""

import argparse
import functools

from figures import record
from speed import compare, sides_of
from zoo_workloads import ZOO, write_zoo_round


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(ZOO))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for name in options.models:
        sides = sides_of(
            ("zoo_embertide", "EmbertideZoo", name), ("zoo_pytorch", "PyTorchZoo", name)
        )
        write = functools.partial(write_zoo_round, ZOO[name])
        targets = {"PyTorch": ZOO[name].target}
        ours, peer = compare(name, sides, write, ZOO[name].steps, targets, options.rounds)[
            "PyTorch"
        ]
        record("zoo", name, ours=ours, peer=peer, ratio=peer / ours, rounds=options.rounds)


if __name__ == "__main__":
    main()
