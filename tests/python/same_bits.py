"""Shows that a change keeps the bits of every result. They differ between machines.

python tests/python/same_bits.py before.json   # records, if there is no such file
python tests/python/same_bits.py before.json   # after the change: compares
"""

import argparse
import hashlib
import itertools
import json
import logging
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

import embertide as et
from embertide import _core, models
from embertide.features import Label
from layer_cases import LAYERS, start

ROWS, BATCH = 9000, 2048
LABELS = ["click", Label("spend", task="regression"), Label("shelf", task="multiclass")]
RECIPES = {
    "plain": {},
    "clipped": {"clip_norm": 0.01},
    "accumulated": {"accumulate": 2, "clip_norm": 0.01},
}
PLACES = {"cpu": {}}
if _core.device_kind():
    PLACES["device"] = {"device": _core.device_kind(), "device_memory": "16MB"}
OPTIMIZERS = {
    "sgd": et.SGD(0.1),
    "nesterov": et.SGD(0.1, momentum=0.9, nesterov=True),
    **{each.__name__: each(0.1) for each in (et.Adagrad, et.RowWiseAdagrad, et.Adam, et.AdamW)},
    "ftrl": et.FTRL(),
}


def table():
    rng = np.random.default_rng(0)
    item, x = rng.zipf(1.2, ROWS) % 3000, rng.standard_normal(ROWS)
    return pa.table(
        {
            "click": rng.random(ROWS) < 1 / (1 + np.exp(1 - x - np.sin(item))),
            "spend": x + item % 10,
            "shelf": np.array(["top", "middle", "low"])[item % 3],
            "user_id": rng.integers(5000, 5400, ROWS),
            "item_id": item,
            "seen": [rng.integers(0, 3000, size).tolist() for size in rng.integers(0, 9, ROWS)],
            "x": x,
            "z": rng.standard_normal(ROWS),
        }
    )


def data_of(rows, several=False):
    ignored = None if several else "spend,shelf"
    roles = {"sparse": "user_id,item_id,seen", "dense": "x,z", "ignore": ignored}
    return et.Dataset(rows, LABELS if several else "click", BATCH, **roles)


def digest(*arrays):
    return hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in arrays)).hexdigest()[:16]


def trained(model, data, rows, **recipe):
    loss = model.fit(data, verbose=False, **recipe)["loss"]
    return digest(loss, model.predict(rows))


def of_models(rows):
    kinds = [each for each in vars(models).values() if getattr(each, "__base__", 0) is et.Model]
    for kind, place, recipe in itertools.product(kinds, PLACES, RECIPES):
        data = data_of(rows, several=kind in (models.SharedBottom, models.MMoE, models.PLE))
        model = kind(data.schema, threads=2, **PLACES[place])
        yield f"{kind.__name__} {place} {recipe}", trained(model, data, rows, **RECIPES[recipe])


def of_layers(rows):
    data = data_of(rows)
    layers = LAYERS | {"dropout": lambda g, x: g.dropout(x, 0.3)}
    for name, place in itertools.product(layers, PLACES):
        graph, x = start(data.schema)
        y = graph.reshape(layers[name](graph, x), [-1])
        graph.output(graph.linear(graph.concat([y, x]), 1))
        model = et.Model(graph, optimizer=et.Adam(0.01), threads=2, **PLACES[place])
        yield f"{name} {place}", trained(model, data, rows)


def of_optimizers(rows):
    data, ids = data_of(rows), np.arange(3000)
    for name, place, recipe in itertools.product(OPTIMIZERS, PLACES, RECIPES):
        options = {"table_optimizer": OPTIMIZERS[name], "min_count": 2, "threads": 2}
        model = models.MLP(data.schema, 8, [16], **options, **PLACES[place])
        scores = trained(model, data, rows, **RECIPES[recipe])
        found = model.store["item_id"].lookup(ids, train=False)
        yield f"fit {name} {place} {recipe}", scores + digest(found)


def of_stores(_):
    places = PLACES | {"budget": {"memory": "40MB"}}
    for name, place in itertools.product(OPTIMIZERS, places):
        rng = np.random.default_rng(et.rank())
        store = et.Store(threads=2, **places[place])
        tables = [store.table(f"t{i}", 64, OPTIMIZERS[name], min_count=i) for i in (1, 2)]
        seen = []
        for _ in range(3):
            for each, count in itertools.product(tables, (9000, 300, 600)):
                ids, offsets = rng.zipf(1.1, count) % 50_000, np.arange(0, count + 1, 3)
                seen.append(each.lookup(ids, offsets))
                each.add_gradients(ids, rng.standard_normal(seen[-1].shape, "f"), offsets)
            store.step()
        last = [each.lookup(np.arange(5000), train=False) for each in tables]
        yield f"store {name} {place}", digest(*seen, *last)


PARTS = {each.__name__[3:]: each for each in (of_models, of_layers, of_optimizers, of_stores)}


def results(parts):
    logging.getLogger("embertide").setLevel(logging.ERROR)
    rows = table()
    found = (each for part in parts for each in sorted(PARTS[part](rows)))
    return {f"{name}, {et.world_size()} processes": value for name, value in found}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    options = parser.parse_args()
    found = results(options.parts)
    found |= et.parallel(processes=2)(results)([p for p in options.parts if p != "layers"])
    if not options.record.exists():
        options.record.write_text(json.dumps(found, indent=1))
        return print(f"recorded {len(found)} results")
    before = json.loads(options.record.read_text())
    changed = [name for name in found if before.get(name) != found[name]]
    print(*changed, f"{len(changed)} of {len(found)} results have changed", sep="\n")
    sys.exit(bool(changed))


if __name__ == "__main__":
    main()
