"""Peak memory while reading one file, at the usual size and at ten times that."""

import gzip
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import embertide as et
from figures import record
from processes import Worker, status_bytes
from reading import BATCH, QUIET

ROWS = 400_000


class Reading:
    def peak(self, path: Path) -> tuple[int, int]:
        return sum(map(len, et.Dataset(path, "click", BATCH))), status_bytes("VmHWM")


def repeated(part: Path, path: Path, times: int, head: bytes = b"") -> None:
    with path.open("wb") as out:
        out.write(head)
        for _ in range(times):
            with part.open("rb") as source:
                shutil.copyfileobj(source, out)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        et.generate(folder / "made", ROWS, ids=100_000)
        table = pq.read_table(folder / "made")
        writer = Worker("reading_sides", "RecordWriter", environment=QUIET)
        writer.call("write", folder / "made", [folder / "part.gz"], ROWS)
        writer.close()
        with gzip.open(folder / "part.csv.gz", "wb", 1) as file:
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
        header = gzip.compress(",".join(table.column_names).encode() + b"\n")
        formats = {
            "Parquet, one row group": lambda path, times: pq.write_table(
                pa.concat_tables([table] * times), path, ROWS * times
            ),
            "GZIP TFRecord": lambda path, times: repeated(folder / "part.gz", path, times),
            "GZIP CSV": lambda path, times: repeated(folder / "part.csv.gz", path, times, header),
        }
        for label, write in formats.items():
            peaks = {}
            for times in (1, 10):
                write(folder / "data", times)
                reader = Worker("reading_memory", "Reading")
                rows, peak = reader.call("peak", folder / "data")
                reader.close()
                peaks[rows] = peak / 1e6
            figures = [f"{peak:.0f} MB for {rows:,} rows" for rows, peak in peaks.items()]
            print(f"{label}: {', '.join(figures)}", flush=True)
            record("reading_memory", label, small=peaks[ROWS], large=peaks[10 * ROWS])


if __name__ == "__main__":
    main()
