import gzip
import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import embertide as et
from helpers import bags_of, rows_of, run, run_json
from records import example, read_records, write_records

ROWS = [{"y": i % 2, "id": i % 50} for i in range(9000)]


def read(path, **options):
    return et.Dataset(path, "y", sparse="id", shuffle=False, **options)


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def spoil_records(path):
    write_records(path, [b"\x0a\x7f" if i == 7000 else row for i, row in enumerate(ROWS)])
    data = bytearray(path.read_bytes())
    data[(len(example(ROWS[0])) + 16) * 5000 + 20] ^= 1
    path.write_bytes(data)


def spoiled_lines(line_of, first, second, header=""):
    lines = [{5000: first, 7000: second}.get(i) or line_of(row) for i, row in enumerate(ROWS)]
    return lambda path: path.write_text(header + "\n".join(lines))


SPOILED = [
    (spoil_records, "record 5001: its checksum does not match"),
    (spoiled_lines(json.dumps, '{"y": 1, "id"', '{"y": 7}'), "row 5001: it is not JSON"),
    (spoiled_lines(json.dumps, '{"a":' * 100_000, "null"), "row 5001: .* limit of 32 levels"),
    (
        spoiled_lines(json.dumps, '{"y": 1, "id": 1.5}', "[]"),
        "row 5001, column 'id': .* not a whole",
    ),
    (spoiled_lines("{y},{id}".format_map, "x,1", "1,2,3", "y,id\n"), "row 5001, column 'y'"),
    (spoiled_lines("{y},{id}".format_map, "\n \n1", '0,"7', "y,id\n"), "row 5001: it has 1 cells"),
]


@pytest.mark.parametrize(("write", "message"), SPOILED, ids=range(len(SPOILED)))
def test_a_bad_row_stops_the_run_with_its_place_or_is_counted(tmp_path, write, message):
    write(tmp_path / "data")
    with pytest.raises(ValueError, match=f"data, {message}"):
        list(read(tmp_path / "data"))
    data = read(tmp_path / "data", skip_bad_rows=True)
    for _ in range(2):
        assert bags_of(data, "id") == [[i % 50] for i in range(9000) if i not in (5000, 7000)]
    assert data.skipped == {"skipped_rows": 2, "damaged_files": 0}


@pytest.mark.parametrize("line", ["1 3:x", "1 3", "one 3:1", "1 :1", "1 1:2:3:4", "1 3:1e99"])
def test_a_bad_libsvm_line(tmp_path, line):
    (tmp_path / "a").write_text("1 4:1\n" * 5 + line + "\n0 5:2\n")
    with pytest.raises(ValueError, match="a, row 6: '"):
        list(et.Dataset(tmp_path / "a", "label"))
    data = et.Dataset(tmp_path / "a", "label", skip_bad_rows=True, shuffle=False)
    assert rows_of(data)["ids"] == [[(4, 1)]] * 5 + [[(5, 2)]]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_cut_off_tfrecord_names_the_file_and_the_record(tmp_path, compress):
    rows = [row | {"text": f"{i**7}"} for i, row in enumerate(ROWS)]
    data = compress(write_records(tmp_path / "a", rows).read_bytes())
    (tmp_path / "a").write_bytes(data[: len(data) // 2 + 1])
    kept = bags_of(read(tmp_path / "a", skip_bad_rows=True), "id")
    assert 4000 < len(kept) < 5500 and kept == [[row["id"]] for row in ROWS[: len(kept)]]
    with pytest.raises(ValueError, match=f"a, record {len(kept) + 1}: the file is cut off"):
        list(read(tmp_path / "a"))


@pytest.mark.parametrize("before", [0, 3])
def test_a_huge_length_is_refused_at_once(tmp_path, before):
    length = struct.pack("<Q", 2**62)
    good = write_records(tmp_path / "a", ROWS[:before]).read_bytes()
    (tmp_path / "a").write_bytes(good + length + masked_crc(length) + b"x" * 100)
    with pytest.raises(ValueError, match=f"record {before + 1}: it claims .* limit of 64 MiB"):
        list(read(tmp_path / "a"))


def test_damaged_files_are_skipped_and_counted_from_the_command_line(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    pq.write_table(pa.Table.from_pylist(ROWS), folder / "b.parquet")
    (folder / "a.parquet").write_bytes((folder / "b.parquet").read_bytes()[:-50])
    (folder / "c.csv").write_text("y,id\n1,3\n1\n")
    (folder / "d.csv").touch()
    train = ["train", folder, "--label", "y", "--out", tmp_path / "m", "--epochs", 2]
    assert "a.parquet" in run(*train).stderr
    done = run(*train, "--skip-bad-rows", "--json")
    result = json.loads(done.stdout)
    assert (result["rows"], result["skipped_rows"], result["damaged_files"]) == (18_002, 1, 1)
    assert "c.csv, row 2" in done.stderr and "a.parquet" in done.stderr
    assert run_json("evaluate", tmp_path / "m", folder, "--skip-bad-rows")["rows"] == 9001
    assert run_json("convert", folder, "--out", tmp_path / "all", "--skip-bad-rows")["rows"] == 9001
    assert run_json("inspect", folder, "--skip-bad-rows")["skipped_rows"] == 1
    with pytest.raises(ValueError, match="row 2"):
        et.load(tmp_path / "m").predict(et.Dataset(folder / "c.csv", skip_bad_rows=True))


VALUES = st.one_of(
    st.lists(st.integers(-(2**63), 2**63 - 1), max_size=4),
    st.lists(st.integers(-(2**24), 2**24).map(float), max_size=4),
    st.lists(st.binary(max_size=200), max_size=4),
)


@given(st.lists(st.dictionaries(st.sampled_from(["a", "bb", "é" * 99]), VALUES), max_size=9))
def test_any_examples_read_as_tensorflow_reads_them(tmp_path_factory, rows):
    path = write_records(tmp_path_factory.mktemp("any") / "a", [{"a": b"x", "bb": b"x"}, *rows])
    found = rows_of(et.Dataset(path, sparse="*", shuffle=False))
    for name, bags in found.items():
        assert bags == [et.keys(row.get(name, [])).tolist() for row in read_records(path)]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    rows = [row | {"x": [0.5, 1.0], "t": "abc"} for row in ROWS[:30]]
    records = write_records(tmp_path_factory.mktemp("whole") / "a", rows).read_bytes()
    return [
        records,
        gzip.compress(records),
        "\n".join(map(json.dumps, rows)).encode(),
        b"1 3:0.5 7:1\n" * 20,
        b"1 0:3:0.5 1:7:1\n" * 20,
        b"y;id;x\n" + b'1;"a b";2,5\n' * 20,
    ]


@pytest.mark.parametrize("seed", range(6))
def test_damage_anywhere_gives_rows_or_a_message_that_names_the_file(samples, tmp_path, seed):
    rng = np.random.default_rng(seed)
    outcomes = set()
    for attempt in range(120):
        data = bytearray(samples[seed])
        for place in rng.integers(0, len(data), rng.integers(1, 4)):
            data[place : place + rng.integers(0, 3)] = rng.bytes(rng.integers(0, 3))
        (tmp_path / "spoiled").write_bytes(data)
        try:
            outcomes.add(sum(map(len, et.Dataset(tmp_path / "spoiled", skip_bad_rows=attempt % 2))))
        except ValueError as error:
            assert "spoiled" in str(error), bytes(data)
            outcomes.add(0)
    assert 0 in outcomes and 0 < max(outcomes) <= 33
