"""Loads `embertide serve`, and FastAPI with onnxruntime on the same model, with wrk."""

import argparse
import contextlib
import json
import os
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import embertide as et
import load
from embertide._base.face import inner
from figures import record
from serving import WORKLOAD, prepare, verdict
from serving_sides import Peer
from workloads import write_round

REQUESTS = 500
JSON = "Embertide, JSON"
OURS = {JSON: load.as_json, "Embertide, binary tensors": load.as_tensors}
PEERS = {"FastAPI, with pydantic": "checked", "FastAPI, with orjson and no checks": "bare"}
UVICORN = [sys.executable, "-m", "uvicorn", "--app-dir", Path(__file__).parent, "--no-access-log"]
UVICORN += ["--loop", "uvloop", "--http", "httptools", "--log-level", "warning"]


def write_peer(folder: Path, shared: list[str], own: list[str]) -> None:
    peer = Peer(folder)
    (folder / "peer.onnx").write_bytes(peer.mlp_in_onnx(load.CANDIDATES))
    dense = inner(peer.predictor.schema).dense
    held = {
        "places": {
            name: {key: place for place, key in enumerate(keys.tolist(), first)}
            for name, (keys, first) in peer.keys.items()
        },
        "unknown": len(peer.table) - 1,
        "dense": [each["column"] for each in dense],
        **{name: np.float32([each[name][0] for each in dense]) for name in ("mean", "std")},
    }
    (folder / "peer.pickle").write_bytes(pickle.dumps(held | {"shared": shared, "own": own}))


def start(stack: contextlib.ExitStack, folder: Path) -> dict[str, tuple[list[int], Path]]:
    """Each side's ports and requests, once its scores are checked."""
    table = pq.read_table(write_round(WORKLOAD, folder, 0))
    rankings = list(load.rankings(table[: REQUESTS * load.CANDIDATES]))
    shared, rows = rankings[0]
    write_peer(folder, shared.column_names, rows.column_names)
    first = load.as_json(shared, rows)
    port, _ = stack.enter_context(load.server([*load.EMBERTIDE, "serve", folder / "export"], first))
    sides = {
        side: ([port], load.write_requests(folder / side, [form(*each) for each in rankings]))
        for side, form in OURS.items()
    }
    environment = os.environ | {"MODEL": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    for side, app in PEERS.items():
        ports = [
            stack.enter_context(
                load.server([*UVICORN, f"server_peer:{app}"], first, env=environment)
            )[0]
            for _ in os.sched_getaffinity(0)
        ]
        sides[side] = ports, folder / JSON
    sides["FastAPI, with pydantic, one process"] = sides[next(iter(PEERS))][0][:1], folder / JSON
    wanted = et.Predictor(folder / "export").predict(rows, shared.to_pylist()[0])
    for ports, requests in sides.values():
        answer = json.loads(load.ask(ports[0], (requests / "0").read_bytes()))
        scores = answer["scores"] if "scores" in answer else answer["outputs"][0]["data"]
        np.testing.assert_allclose(scores, wanted, atol=1e-5)
    return sides


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=5, help="of each side's turn")
    options = parser.parse_args()
    connections = load.CONNECTIONS * max(len(os.sched_getaffinity(0)) // 2, 1)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch, contextlib.ExitStack() as stack:
        prepare(folder := Path(scratch), "mlp", ())
        sides = start(stack, folder)
        rounds = [
            {side: load.wrk(*sides[side], seconds, connections) for side in sides}
            for seconds in [1, *[options.seconds] * options.rounds]
        ][1:]
    found = {}
    for side in sides:
        if errors := sum(each[side]["errors"] for each in rounds):
            raise SystemExit(f"{side} had {errors} errors")
        found[side] = rate, median, tail = [
            np.median([each[side][name] for each in rounds]) for name in ("rate", "median", "p99")
        ]
        print(f"{side:36}{rate:6,.0f} requests a second; median {median:.1f} ms, p99 {tail:.1f}")
        record("server", side, rate=rate, median=median, p99=tail)
    for peer in PEERS:
        rate, _, tail = np.divide(found[JSON], found[peer])
        verdict(f"against {peer}: {rate:.2f} times the rate", "3", rate >= 3)
        verdict(f"against {peer}: {tail:.2f} times the p99", "below 1", tail < 1)


if __name__ == "__main__":
    main()
