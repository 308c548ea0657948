"""HugeCTR's Norm and Raw files, written here byte by byte from their description."""

import gzip
import json
import math
import struct

import numpy as np
import pyarrow.parquet as pq
import pytest

import embertide as et
import embertide.hugectr as hugectr
from embertide._data.formats import packed
from embertide._data.formats.options import Expected, TextOptions
from embertide._data.formats.source import Source
from helpers import bags_of, run_json
from hugectr_models import DENSE, SLOTS, build

ROWS = 300


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(packed, "BLOCK_BYTES", 2048)
    monkeypatch.setattr(packed, "HEAD_BYTES", 2048)


def records(counts, high=2**32):
    """Each is a label, two dense values, and a bag for each slot."""
    rng = np.random.default_rng(0)
    return [
        (row % 2, row, row % 7, *(rng.integers(0, high, n).tolist() for n in counts(row)))
        for row in range(ROWS)
    ]


def uneven(row):
    """The first records have no list."""
    return (1, 1, 1) if row < 100 else (row % 4, 1, row % 2 * 40)


def norm(rows, summed, key="I", promised=ROWS):
    """The header, and then each record."""
    parts = [struct.pack("<8q", summed, promised, 1, 2, len(rows[0]) - 3, 0, 0, 0)]
    for row in rows:
        bags = (struct.pack(f"<i{len(bag)}{key}", len(bag), *bag) for bag in row[3:])
        parts.append(struct.pack("<3f", *row[:3]) + b"".join(bags))
    if summed:
        return [struct.pack("<i", len(p)) + p + bytes([sum(p) % 256]) for p in parts]
    return parts


def raw(path, rows, numbers="iii", key="I", name="_layout.json"):
    layout = {"labels": 1, "dense": 2, "slots": [len(bag) for bag in rows[0][3:]]}
    layout |= {"float_labels": numbers[0] == "f", "float_dense": numbers[1] == "f"}
    (path.parent / name).write_text(json.dumps(layout | {"key_bytes": struct.calcsize(key)}))
    form = f"<{numbers}{sum(layout['slots'])}{key}"
    path.write_bytes(b"".join(struct.pack(form, *r[:3], *sum(r[3:], [])) for r in rows))  # noqa: RUF017
    return path


def read(path, **options):
    et.convert(path, out := path.parent / "out.parquet", **options)
    rows = [tuple(row.values()) for row in pq.read_table(out).to_pylist()]
    return [(*r[:3], *(bag if isinstance(bag, list) else [bag] for bag in r[3:])) for r in rows]


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize(("key", "high"), [("I", 2**32), ("I", 3), ("q", 2**63), ("q", 3)])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_norm(summed, key, high, pack, tmp_path):
    rows = records(uneven, high)
    (path := tmp_path / "part").write_bytes(pack(b"".join(norm(rows, summed, key))))
    assert read(path) == rows


@pytest.mark.parametrize("numbers", ["iii", "fff", "iff"])
@pytest.mark.parametrize("key", "Iq")
def test_raw(numbers, key, tmp_path):
    rows = records(lambda _: (1, 30, 1))
    found = read(raw(tmp_path / "day.bin", rows, numbers, key, "_day.bin.json"))
    assert [(row[0], *row[3:]) for row in found] == [(row[0], *row[3:]) for row in rows]
    dense = [[x if numbers[1] == "f" else math.log1p(x) for x in row[1:3]] for row in rows]
    np.testing.assert_allclose([row[1:3] for row in found], dense, rtol=1e-6)


@pytest.mark.parametrize("summed", [False, True])
def test_norm_whose_records_all_have_the_same_counts(summed, tmp_path):
    rows = records(lambda _: (3, 0, 1))
    (path := tmp_path / "part").write_bytes(b"".join(norm(rows, summed)))
    data = et.Dataset(path, shuffle=False)
    assert [bags_of(data, f"C{i}") for i in (3, 4, 5)] == [[r[i] for r in rows] for i in (3, 4, 5)]


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("odd", [1, 33, ROWS - 1])
def test_a_record_of_the_usual_size_may_have_other_counts(summed, odd, tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "BLOCK_BYTES", 1 << 20)
    rows = records(lambda row: (1, 1, 0, 2) if row == odd else (1, 1, 1, 1))
    (path := tmp_path / "part").write_bytes(b"".join(norm(rows, summed)))
    data, slots = et.Dataset(path, shuffle=False), range(3, 7)
    assert [bags_of(data, f"C{i}") for i in slots] == [[r[i] for r in rows] for i in slots]


def test_a_slot_may_turn_to_lists_in_a_later_block(tmp_path):
    rows = records(uneven)
    (path := tmp_path / "part").write_bytes(b"".join(norm(rows, False)))
    assert bags_of(et.Dataset(path, shuffle=False), "C5") == [row[5] for row in rows]


def test_reading_goes_on_from_any_chunks_place(tmp_path):
    (path := tmp_path / "part").write_bytes(b"".join(norm(records(uneven), True, "q")))
    split = Source(path, TextOptions(), None, False).first(Expected())

    def chunks(start=()):
        return [task() for task in split.tasks(split.columns, start=start)]

    every = chunks()
    assert len(every) > 2
    for number, chunk in enumerate(every):
        assert chunks(chunk.place) == every[number:]


def changed(part, place, data):
    return part[:place] + data + part[place + len(data) :]


DAMAGE = {
    "cut within": (True, lambda p: [*p[:201], p[201][:9]], "record 201.*cut off"),
    "cut between": (False, lambda p: p[:201], "record 201.*cut off"),
    "cut after the header": (False, lambda p: p[:1], "record 1.*cut off"),
    "more follows": (False, lambda p: [*p, b"\0"], "record 301.*promises 300 records"),
    "a bit": (True, lambda p: [*p[:8], changed(p[8], 6, b"\x01"), *p[9:]], "record 8.*checksum"),
    "a length": (True, lambda p: [*p[:8], changed(p[8], 3, b"\x7f"), *p[9:]], "record 8.*length"),
    "a count": (False, lambda p: [*p[:8], changed(p[8], 15, b"\xff"), *p[9:]], "record 8.*slot 0"),
    "the header": (True, lambda p: [changed(p[0], 12, b"\x07"), *p[1:]], "of its header"),
}


@pytest.mark.parametrize("key", "Iq")
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_norm_file_is_refused_with_its_record(damage, key, tmp_path):
    summed, change, message = DAMAGE[damage]
    (path := tmp_path / "part").write_bytes(b"".join(change(norm(records(uneven), summed, key))))
    with pytest.raises(ValueError, match=f"part.*{message}"):
        et.train(path, tmp_path / "model", label="label0", model="lr", verbose=False)


def test_a_record_with_a_wrong_checksum_can_be_skipped(tmp_path):
    rows = records(uneven)
    (path := tmp_path / "part").write_bytes(b"".join(DAMAGE["a bit"][1](norm(rows, True))))
    assert read(path, skip_bad_rows=True) == rows[:7] + rows[8:]


def test_a_bad_raw_file_or_layout_is_named(tmp_path):
    rows = records(lambda _: (1, 1))
    with pytest.raises(ValueError, match=r"record 5: a dense value x is negative"):
        read(raw(path := tmp_path / "day.bin", [*rows[:4], (0, -1, 0, [1], [1])]))
    path.write_bytes(raw(path, rows).read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"day\.bin.*record 300.*cut off"):
        read(path)
    for text, message in {
        '{"labels": 1, "dense": 2}': "'slots'",
        '{"labels": 1, "dense": 2, "slots": 2, "keys": 8}': "'keys'",
        '{"labels": 1, "dense": 2, "slots": [1, 0]}': "a slot's keys must be",
        '{"labels": 1, "dense": 2, "slots": 2, "version": 2}': "newer release",
        "[": "Expecting",
    }.items():
        (tmp_path / "_layout.json").write_text(text)
        with pytest.raises(ValueError, match=f"_layout.json is no layout.*{message}"):
            read(path)
    (tmp_path / "_layout.json").unlink()
    with pytest.raises(ValueError, match=r"Raw needs a _layout\.json"):
        read(raw(path, records(lambda _: (1, 1), 20), name="other"))


def generated(folder, kind, wide=False, **options):
    names = ("file_list.txt", "file_list_test.txt") if kind == "Norm" else ("a.bin", "b.bin")
    sizes = {"num_files": 2, "eval_num_files": 1, "num_samples_per_file": 100}
    sizes |= {"num_samples": 200, "eval_num_samples": 100}
    paths, form = [folder / name for name in names], hugectr.DataReaderType_t[kind]
    params = hugectr.DataGeneratorParams(form, 1, DENSE, 4, wide, *paths, SLOTS, **sizes, **options)
    hugectr.DataGenerator(params).generate()
    return paths


@pytest.mark.parametrize(
    ("kind", "options", "size"),
    [
        ("Norm", {"nnz_array": [1, 3, 1, 2]}, 69 + 100 * (5 + 16 + 16 + 28)),
        ("Norm", {"check_type": hugectr.Check_t.Non, "wide": True}, 64 + 100 * (16 + 16 + 32)),
        ("Raw", {"wide": True}, 100 * 32),
        ("Raw", {"float_label_dense": True}, 100 * 32),
        ("RawAsync", {"nnz_array": [3] * 4, "float_label_dense": True, "wide": True}, 100 * 112),
    ],
)
def test_what_the_generator_writes_trains(kind, options, size, tmp_path):
    train, test = generated(tmp_path, kind, **options)
    assert (tmp_path / "val/gen_0.data" if kind == "Norm" else test).stat().st_size == size
    result = run_json("train", train, "--out", tmp_path / "m", "--epochs", 1)
    schema = et.load(tmp_path / "m").schema
    assert (result["rows"], schema.labels, len(schema.sparse)) == (200, ("label0",), 4)
    [batch] = et.Dataset(test).batches(schema=schema)
    starts = np.cumsum([0, *SLOTS]) * (kind == "Norm")
    for name, start, count in zip(("C4", "C5", "C6", "C7"), starts, SLOTS, strict=False):
        assert start == batch.keys(name).min() < batch.keys(name).max() < start + count


def script(kind, paths, **reader):
    reader = hugectr.DataReaderParams(
        hugectr.DataReaderType_t[kind], paths[0], [], paths[1], **reader
    )
    solver = hugectr.CreateSolver(
        batchsize=10, repeat_dataset=False, batchsize_eval=50, max_eval_batches=3
    )
    model = build(hugectr.Model(solver, reader, hugectr.CreateOptimizer()), "dlrm")
    model.compile()
    return model


def test_a_script_reads_as_many_samples_and_batches_as_it_names(tmp_path):
    model = script("Raw", generated(tmp_path, "Raw"), num_samples=130)
    model.fit(num_epochs=1)
    assert model.native.store.steps == 13
    train, _ = generated(tmp_path, "Norm")
    model = script("Norm", [train, train])
    model.fit(num_epochs=1)
    et.convert(train, tmp_path / "all.parquet")
    wanted = model.native.evaluate(pq.read_table(tmp_path / "all.parquet")[:150])["auc"]
    assert model.get_eval_metrics() == [("AUC", wanted)]


def test_a_script_refuses_a_cut_raw_file_before_it_trains(tmp_path):
    paths = generated(tmp_path, "Raw")
    with pytest.raises(ValueError, match=r"a\.bin, record 201: .* should have 201 samples"):
        script("Raw", paths, num_samples=201)
    paths[1].write_bytes(paths[1].read_bytes()[:-4])
    with pytest.raises(ValueError, match=r"b\.bin, record 100: the file is cut off"):
        script("RawAsync", paths)
