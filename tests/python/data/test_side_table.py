import pickle
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from embertide import _core
from embertide._data import side_table
from embertide._data.side_table import SideTable


def keys_of(ids):
    return _core.keys_of_objects(list(ids))


@pytest.mark.parametrize("spell", [int, "item-{}".format])
def test_it_finds_what_a_dict_does_whatever_the_memory(monkeypatch, spell):
    monkeypatch.setattr(side_table, "BATCH_BYTES", 3000)
    rng = np.random.default_rng(0)
    rows = [
        {
            "id": spell(n),
            "price": n / 4 if n % 7 else None,
            "tags": list(map(str, range(n % 4))),
            "new": bool(n % 3) if n % 5 else None,
        }
        for n in (rng.permutation(3000)[:1000] - 1500).tolist()
    ]
    batches = pa.Table.from_pylist(rows).to_batches(37)
    small, large = (SideTable.read(batches, memory=memory) for memory in (1, 2**30))
    assert Path(small.path).read_bytes() == Path(large.path).read_bytes()
    assert small.table.column(0).num_chunks > 5

    known = {row.pop("id"): row for row in rows}
    asked = [spell(n) for n in rng.integers(-1600, 1600, 500).tolist()]
    nothing = dict.fromkeys(rows[0])
    for table in small, SideTable(Path(small.path).read_bytes()), pickle.loads(pickle.dumps(small)):
        assert table.name == "id"
        assert table.keys.tolist() == sorted(keys_of(known).tolist())
        assert (keys_of(table.table["id"].to_pylist()) == table.keys).all()
        taken, found = table.gather(keys_of(asked), list(nothing), frugal=False)
        assert taken.to_pylist() == [known.get(each, nothing) for each in asked]
        assert found.tolist() == [each in known for each in asked]
        assert table.gather(keys_of([]), list(nothing), frugal=False)[0].schema == taken.schema


def test_text_is_typed(tmp_path):
    (path := tmp_path / "items.csv").write_text("item,price,code\n7,1.5,007\n3,,x\n")
    assert SideTable.read(path).table.to_pydict() == {
        "item": [3, 7],
        "price": [None, 1.5],
        "code": ["x", "007"],
    }


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": ["a", "b", "a"], "x": [1, 2, 3]}, "id = 'a' more than once"),
        ({"id": [1, None], "x": [1, 2]}, "row 2: 'id' is missing"),
        ({"id": [1, 2.5], "x": [1, 2]}, "row 2: 'id' is 2.5"),
        ({"id": [[1], [2]], "x": [1, 2]}, "holds lists"),
        ({"id": [1, 2]}, "only one column"),
        ({"id": [], "x": []}, "no rows"),
    ],
)
def test_bad_tables_are_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        SideTable.read(columns)


def test_a_repeat_is_found_across_runs(monkeypatch):
    monkeypatch.setattr(side_table, "BATCH_BYTES", 200)
    for repeated in range(0, 100, 7):
        table = pa.table({"id": [*range(100), repeated], "x": range(101)})
        with pytest.raises(ValueError, match=f"id = {repeated} more than once"):
            SideTable.read(table.to_batches(10), memory=1)


def test_a_newer_file_is_refused():
    table = SideTable.read({"id": [1], "x": [2]})
    content = bytearray(Path(table.path).read_bytes())
    struct.pack_into("<Q", content, len(content) - 16, 2)
    with pytest.raises(ValueError, match="version 2"):
        SideTable(content)
