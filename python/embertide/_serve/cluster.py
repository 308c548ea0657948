"""Scores the data of Spark and of Ray Data. Neither is imported unless its data is given."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from .._base.arguments import PathLike, absolute, thread_count
from .._base.face import inner
from .._data.formats.split import folded, no_such_column
from .._data.schema.selection import terms
from .._model.scoring import score_columns
from .predictor import Predictor, readable_columns

RAY_BATCH_SIZE = 4096


def predict_spark(
    export: PathLike | Predictor,
    frame: Any,
    *,
    keep: str | Sequence[str] | None = None,
    threads: int = 1,
) -> Any:
    """A lazy Spark data frame with each row's score, after the columns in `keep`: by default all.

    `export` is a folder at the same path on every worker, or a `Predictor`, which is broadcast.
    Each worker opens a folder once, and scores on `threads`. A `Predictor` keeps its own.
    """
    from pyspark.sql.types import FloatType, StructField, StructType

    predictor, opener = _opened(export, threads)
    output = _Output.of(predictor, keep)
    kept = output.kept(frame.columns)
    for name in predictor.columns:
        if not any(_is_within(name, column) for column in frame.columns):
            raise ValueError(no_such_column("the data frame", name, frame.columns))
    read = readable_columns(predictor)
    sent = [c for c in frame.columns if c in kept or any(_is_within(name, c) for name in read)]
    if opener is None:
        opener = functools.partial(
            getattr, frame.sparkSession.sparkContext.broadcast(predictor), "value"
        )
    fields = [frame.schema[name] for name in kept]
    fields += [StructField(name, FloatType()) for name in output.scores]
    # mapInArrow would take a dot in a name for a step into a struct, so columns go by number.
    numbered = frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))
    chosen = numbered.select(*(f"c{frame.columns.index(name)}" for name in sent))
    score = functools.partial(_score_partition, opener, output, sent)
    return chosen.mapInArrow(score, StructType(fields))


def predict_ray(
    export: PathLike | Predictor,
    dataset: Any,
    *,
    keep: str | Sequence[str] | None = None,
    threads: int = 1,
    map_options: Mapping[str, Any] | None = None,
) -> Any:
    """A lazy Ray data set with each row's score, after the columns in `keep`: by default all.

    `export` is a folder at the same path on every worker, or a `Predictor`, which is sent to each.
    Each actor reserves `threads` cores, and opens a folder once to score on those. `map_options` go
    to `map_batches`.
    """
    predictor, opener = _opened(export, threads)
    options = {"batch_size": RAY_BATCH_SIZE, "num_cpus": threads} | dict(map_options or {})
    made_from = opener or predictor, _Output.of(predictor, keep)
    return dataset.map_batches(
        _Scorer, fn_constructor_args=made_from, batch_format="pyarrow", **options
    )


def _opened(export: object, threads: int) -> tuple[Predictor, Callable[[], Predictor] | None]:
    """The driver's predictor, and for a folder, what gives a worker its own."""
    if isinstance(export, Predictor):
        return export, None
    if not isinstance(export, str | os.PathLike):
        raise TypeError(f"export must be a folder or a Predictor, not {repr(export)[:60]}")
    predictor = Predictor(folder := absolute(export), threads=1)
    revision = inner(predictor).revision()
    return predictor, functools.partial(_on_worker, folder, revision, thread_count(threads))


@functools.lru_cache(maxsize=2)  # Spark's workers outlive their tasks and their jobs
def _on_worker(folder: str, revision: str, threads: int) -> Predictor:
    if not os.path.isdir(folder):
        raise FileNotFoundError(
            f"this worker has no {folder}; share it with all workers, or give a Predictor"
        )
    predictor = Predictor(folder, threads=threads or None)
    if inner(predictor).revision() != revision:
        raise ValueError(f"this worker's {folder} is not the export that the job was planned with")
    return predictor


def _is_within(name: str, column: str) -> bool:
    """A struct's fields are named after it."""
    return f"{folded(name)}.".startswith(f"{folded(column)}.")


@dataclass(frozen=True)
class _Output:
    keep: list[str] | None
    scores: list[str]

    @classmethod
    def of(cls, predictor: Predictor, keep: str | Sequence[str] | None) -> Self:
        scores = score_columns(predictor.schema)
        return cls(None if keep is None else list(dict.fromkeys(terms(keep))), scores)

    def kept(self, columns: list[str]) -> list[str]:
        for name in (kept := columns if self.keep is None else self.keep):
            if name not in columns:
                raise ValueError(no_such_column("the data", name, columns))
            if name in self.scores:
                raise ValueError(f"the scores are named {name!r}; rename that column, or give keep")
        return kept

    def added(self, predictor: Predictor, rows: pa.Table | pa.RecordBatch) -> Any:
        result = rows.select(self.kept(rows.column_names))
        scores = predictor.predict(rows).reshape(len(rows), len(self.scores))
        for name, values in zip(self.scores, scores.T, strict=True):
            result = result.append_column(name, pa.array(values))
        return result


def _score_partition(
    opener: Callable[[], Predictor],
    output: _Output,
    names: list[str],
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    predictor = opener()
    return (output.added(predictor, batch.rename_columns(names)) for batch in batches)


class _Scorer:
    def __init__(self, given: Predictor | Callable[[], Predictor], output: _Output) -> None:
        self._predictor = given if isinstance(given, Predictor) else given()
        self._output = output

    def __call__(self, rows: pa.Table) -> pa.Table:
        return self._output.added(self._predictor, rows)
