"""FastAPI with onnxruntime, from the same requests of raw ids. MODEL names the model's folder."""

import os
import pickle
from itertools import repeat
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, create_model

FOLDER = Path(os.environ["MODEL"])
HELD = pickle.loads((FOLDER / "peer.pickle").read_bytes())
PLACES, DENSE, UNKNOWN = HELD["places"], HELD["dense"], HELD["unknown"]
OWN, SHARED = HELD["own"], HELD["shared"]

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1  # there is a process for each core
session = onnxruntime.InferenceSession(FOLDER / "peer.onnx", options)


def score(rows: list[tuple[Any, ...]], shared: dict[str, Any]) -> np.ndarray:
    columns = dict(zip(OWN, zip(*rows, strict=True), strict=True))
    ids = np.empty((len(rows), len(PLACES)), np.int64)
    for field, (name, places) in enumerate(PLACES.items()):
        if name in shared:
            ids[:, field] = places.get(shared[name], UNKNOWN)
        else:
            ids[:, field] = list(map(places.get, columns[name], repeat(UNKNOWN)))
    dense = np.empty((len(rows), len(DENSE)), np.float32)
    for field, name in enumerate(DENSE):
        dense[:, field] = shared[name] if name in shared else columns[name]
    return session.run(["x3"], {"dense": (dense - HELD["mean"]) / HELD["std"], "ids": ids})[0][:, 0]


def _typed(name: str, columns: list[str]) -> Any:
    return create_model(name, **{each: (int if each in PLACES else float, ...) for each in columns})


Row, Shared = _typed("Row", OWN), _typed("Shared", SHARED)


class Ranking(BaseModel):
    rows: list[Row]
    shared: Shared


class Scores(BaseModel):
    scores: list[float]


checked, bare = FastAPI(), FastAPI()


@checked.post("/predict")
async def predict(request: Ranking) -> Scores:
    """As FastAPI is meant to be used. Like Embertide, it checks each value."""
    rows = list(map(attrgetter(*OWN), request.rows))
    return Scores(scores=score(rows, vars(request.shared)).tolist())


@bare.post("/predict")
async def predict_unchecked(request: Request) -> Response:
    """Round FastAPI's parsing, checks and encoding."""
    body = orjson.loads(await request.body())
    scores = score(list(map(itemgetter(*OWN), body["rows"])), body["shared"])
    return Response(orjson.dumps({"scores": scores.tolist()}), media_type="application/json")
