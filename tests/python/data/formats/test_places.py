"""Reading from a chunk's place gives what an unbroken pass does from there on."""

import bz2
import gzip
import json

import deltalake
import fastavro
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from embertide._data.formats import named_rows, split, text_file
from embertide._data.formats.options import Expected, TextOptions
from embertide._data.formats.source import Source

WORDS = ["plain", "crème", "東京", "two words", "😀"]
ROWS = [{"y": i % 2, "id": i, "word": WORDS[i * i % 5] * (i % 3 + 1)} for i in range(3000)]
TABLE = pa.Table.from_pylist(ROWS)
LINES = [f"{row['y']},{row['id']},{row['word']}" for row in ROWS]
CSV = "\n".join(["y,id,word", *LINES, ""])
JAPANESE = CSV.replace("è", "e").replace("😀", "大阪")
QUOTED = "y,id,word\n" + "".join(f'{i % 2},{i},"a\n""b"",{i}"\n' for i in range(3000))


def text(content, encoding="utf-8", pack=bytes):
    return lambda path: path.write_bytes(pack(content.encode(encoding)))


def arrow_stream(path):
    with pa.ipc.new_stream(path, TABLE.schema) as writer:
        writer.write_table(TABLE, 700)


def avro(path):
    kinds = {"y": "int", "id": "long", "word": "string"}
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    with path.open("wb") as file:
        schema = {"type": "record", "name": "r", "fields": fields}
        fastavro.writer(file, schema, ROWS, "deflate", sync_interval=3000)


def delta(path):
    deltalake.write_deltalake(path, TABLE)


def records(compression):
    def write(path):
        from records import write_records

        write_records(path, ROWS, compression)

    return write


WRITERS = {
    "csv": text(CSV),
    "csv with a title": text("Clicks\n\n" + CSV),
    "crlf": text(CSV.replace("\n", "\r\n")),
    "cr": text(CSV.replace("\n", "\r")),
    "lines within quotes": text(QUOTED),
    "bad rows": text(CSV.replace("7,c", "7,,c").replace("99,", '99,"')),
    "joined files": text(CSV.replace("00,", "00,x\n\ufeff0,0,")),
    "utf-16": text(CSV, "utf-16"),
    "utf-32-be": text("\ufeff" + CSV, "utf-32-be"),
    "cp1252": lambda path: path.write_bytes(CSV.encode("cp1252", "ignore")),
    "shift_jis": text(JAPANESE, "shift_jis"),
    "iso2022_jp": text(JAPANESE, "iso2022_jp"),
    "gzip": text(CSV, pack=gzip.compress),
    "bz2": text(CSV, pack=bz2.compress),
    "json lines": text("\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS)),
    "json array": text(json.dumps(ROWS, ensure_ascii=False, indent=1)),
    "libsvm": text("".join(f"{i % 2} {i}:1 7:0.5\n" for i in range(3000))),
    "tfrecord": records(""),
    "tfrecord, gzip": records("GZIP"),
    "parquet": lambda path: pq.write_table(TABLE, path, row_group_size=700),
    "delta": delta,
    "orc": lambda path: pyarrow.orc.write_table(TABLE, path, batch_size=700, stripe_size=1024),
    "feather": lambda path: pyarrow.feather.write_feather(TABLE, path, chunksize=700),
    "arrow stream": arrow_stream,
    "avro": avro,
    "table": None,
}


def chunks_from(part, start=()):
    chunks = (task() for task in part.tasks(part.columns, start=start))
    return [
        (list(each.place), each.batch.columns, list(each.bad_rows), each.damage) for each in chunks
    ]


@pytest.mark.parametrize("name", WRITERS)
def test_reading_from_a_place_gives_the_same_chunks(name, tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 4099)
    monkeypatch.setattr(named_rows, "BLOCK_BYTES", 20_011)
    monkeypatch.setattr(named_rows, "BLOCK_RECORDS", 200)
    monkeypatch.setattr(split, "CHUNK_CELLS", 1)
    given = pa.Table.from_batches(TABLE.to_batches(700))
    if write := WRITERS[name]:
        write(given := tmp_path / "rows")
    options = TextOptions(encoding=name if name in ("shift_jis", "iso2022_jp") else None)
    part = Source(given, options, None, True).first(Expected())
    whole = chunks_from(part)
    assert sum(len(columns[0]) + len(bad) for _, columns, bad, _ in whole) >= len(ROWS) - 30
    starts = [number for number, (place, *_) in enumerate(whole) if place]
    assert len(starts) >= len(whole) - 3 >= 2
    for number in starts:
        assert chunks_from(part, whole[number][0]) == whole[number:]


@pytest.mark.parametrize("name", ["tfrecord", "tfrecord, gzip"])
def test_a_place_serves_a_reader_with_blocks_of_another_size(name, tmp_path, monkeypatch):
    monkeypatch.setattr(named_rows, "BLOCK_BYTES", 5003)
    WRITERS[name](given := tmp_path / "rows")
    part = Source(given, TextOptions(), None, True).first(Expected())

    def read(threaded, start=()):
        chunks = [task() for task in part.tasks(part.columns, threaded=threaded, start=start)]
        return [each.place for each in chunks], [each.batch for each in chunks]

    for threaded in (False, True):
        places, batches = read(threaded)
        assert len(places) > 3
        _, rest = read(not threaded, places[2])
        assert pa.Table.from_batches(rest) == pa.Table.from_batches(batches[2:])
