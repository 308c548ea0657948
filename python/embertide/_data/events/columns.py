"""How a log's ids become keys."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ... import _core
from ..._base.messages import Notes
from ...features import Ids
from ..event_columns import row_keys
from ..formats.bad_rows import good_batches
from ..formats.files import File
from ..formats.options import Expected, TextOptions
from ..formats.sorted_runs import Keys
from ..formats.source import Source
from ..formats.split import Split
from ..schema.doubts import tell_rounded_ids
from ..schema.sample import Sample
from ..schema.statistics import sparse_settings


@dataclass(frozen=True)
class IdColumn:
    name: str
    by_value: bool  # whether text such as 7.0 is the id 7

    @classmethod
    def of(cls, name: str, sample: Sample, note: Notes) -> Self:
        tell_rounded_ids([Ids(name)], sample, note)
        return cls(name, bool(sparse_settings(Ids(name), sample)["by_value"]))

    def keys(self, ids: pa.Array, rules: _core.TextRules = Split.text) -> tuple[Keys, Any]:
        """One for each row, and which rows have exactly one id. The others' keys are 0."""
        keys, counts = row_keys(ids, rules, self.by_value)
        return keys, counts == 1

    def read(self, given: object, text: TextOptions) -> tuple[Keys, list[File]]:
        """The keys in a source's column of this name, or in its only one, which needs no header.

        Also returns the source's files.
        """
        parts = [np.empty(0, np.uint64)]
        source = Source(given, dataclasses.replace(text, header=bool(text.header)), None, False)
        if len(source.first(expected := Expected((self.name,))).columns) > 1:
            source = Source(given, text, None, False)
        for number, split in enumerate(source.splits(expected)):
            column = split.columns[0] if len(split.columns) == 1 else self.name
            for batch in good_batches(number, split, split.tasks([column]), None):
                keys, good = self.keys(batch.column(0), split.text)
                parts.append(keys[good])
        keys = np.concatenate(parts)
        return np.delete(keys, keys == self.keys(pa.array([self.name]))[0][0]), source.files
