"""Readers that go from files to ready batches. Each `run` returns the rows that it read."""

import time
from pathlib import Path

import pyarrow.parquet as pq


class Timed:
    def rate(self, *arguments: object) -> float:
        started = time.perf_counter()
        return self.run(*arguments) / (time.perf_counter() - started)

    def run(self, *arguments: object) -> int:
        raise NotImplementedError


class EmbertideReader(Timed):
    """The schema is inferred beforehand, as the peers are given theirs."""

    def __init__(self, paths: list[Path], batch_size: int, label: str = "click") -> None:
        import embertide as et

        self.data = [et.Dataset(paths, label, batch_size, shuffle=each) for each in (False, True)]
        assert not any(data.schema.ignored for data in self.data)

    def run(self, shuffle: bool = False) -> int:
        return sum(map(len, self.data[shuffle]))


class ArrowReader(Timed):
    def __init__(self, paths: list[Path], batch_size: int) -> None:
        self.paths, self.batch_size = paths, batch_size

    def run(self, large: bool, threads: bool) -> int:
        size = 65536 if large else self.batch_size
        files = map(pq.ParquetFile, self.paths)
        return sum(len(b) for file in files for b in file.iter_batches(size, use_threads=threads))


class TensorFlowReader(Timed):
    def __init__(self, paths: list[Path], batch_size: int, parquet: Path) -> None:
        import tensorflow as tf

        features = {
            field.name: tf.io.FixedLenFeature([], tf.float32 if field.type == "float" else tf.int64)
            for field in pq.read_schema(parquet)
        }
        compression = "GZIP" if paths[0].suffix == ".gz" else ""
        self.data = {
            parallel: tf.data.TFRecordDataset(
                list(map(str, paths)), compression, 8 << 20, tf.data.AUTOTUNE if parallel else None
            )
            .batch(batch_size)
            .map(lambda batch: tf.io.parse_example(batch, features), tf.data.AUTOTUNE)
            .prefetch(tf.data.AUTOTUNE)
            for parallel in (False, True)
        }

    def run(self, parallel_reads: bool) -> int:
        return sum(batch["click"].shape[0] for batch in self.data[parallel_reads])


class RecordWriter:
    def write(self, parquet: Path, paths: list[Path], rows: int) -> None:
        """Deals the first `rows` rows out over the paths."""
        import tensorflow as tf

        table = pq.read_table(parquet)[:rows]
        example = tf.train.Example()
        lists = [
            example.features.feature[field.name].float_list
            if field.type == "float"
            else example.features.feature[field.name].int64_list
            for field in table.schema
        ]
        share = rows // len(paths)
        for number, path in enumerate(paths):
            columns = table.slice(number * share, share).to_pydict().values()
            with tf.io.TFRecordWriter(str(path), "GZIP" if path.suffix == ".gz" else "") as writer:
                for row in zip(*columns, strict=True):
                    for each, value in zip(lists, row, strict=True):
                        each.value[:] = [value]
                    writer.write(example.SerializeToString())
