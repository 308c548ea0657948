from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import settings

import embertide as et
from embertide import _core

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=_core.supported_levels())
def level(request):
    """Repeats a test at each instruction-set level that this CPU has."""
    _core.use_level(request.param)
    yield request.param
    _core.use_level(_core.supported_levels()[-1])


@pytest.fixture(scope="session")
def public_data():
    folder = Path(__file__).resolve().parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def clicks(tmp_path_factory):
    """A folder with small generated `train` and `test` sets."""
    folder = tmp_path_factory.mktemp("clicks")
    for seed, (name, rows) in enumerate({"train": 6400, "test": 2000}.items()):
        et.generate(folder / name, rows, fields=4, ids=50, dense=3, seed=seed)
    return folder


@pytest.fixture(scope="session")
def visits():
    """Labels of each kind, a history that shares the item's ids, and numbers."""
    rng = np.random.default_rng(0)
    rows = 3200
    item, x = rng.integers(0, 30, rows), rng.standard_normal(rows)
    seen = [rng.integers(0, 30, size).tolist() for size in rng.integers(0, 6, rows)]
    return pa.table(
        {
            "click": rng.random(rows) < 1 / (1 + np.exp(1 - x - np.sin(item))),
            "buy": rng.random(rows) < item / 40,
            "spend": x + item / 10 + rng.standard_normal(rows) / 10,
            "shelf": np.array(["top", "middle", "low"])[item % 3],
            "user_id": rng.integers(100, 140, rows),
            "shop_id": pa.array(rng.integers(200, 205, rows), mask=rng.random(rows) < 0.2),
            "item_id": item,
            "seen": seen,
            "x": x,
            "z": rng.standard_normal(rows),
        }
    )
