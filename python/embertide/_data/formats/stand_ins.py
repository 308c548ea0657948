"""Respells a separator of several characters as one, which is what the parser cuts at."""

import pyarrow as pa

_FOR_UNIT = "\ufdd1".encode()  # which Unicode keeps for a program's own use
_UNIT = b"\x1f"


class StandIns:
    def __init__(self, separator: str) -> None:
        self.separator = separator if len(separator) == 1 else _UNIT.decode()
        self._swaps = [(_UNIT, _FOR_UNIT), (separator.encode(), _UNIT)] * (len(separator) > 1)

    def put_in(self, text: bytes) -> bytes:
        for real, stand_in in self._swaps:
            text = text.replace(real, stand_in)
        return text

    def original(self, text: str) -> str:
        for real, stand_in in reversed(self._swaps):
            text = text.replace(stand_in.decode(), real.decode())
        return text

    def taken_out(self, batch: pa.RecordBatch, text: bytes) -> pa.RecordBatch:
        """`batch` was parsed from `text`. A separator can only be within a cell that is quoted."""
        for real, stand_in in reversed(self._swaps):
            sign = b'"' if stand_in == _UNIT else stand_in
            if sign[:1] in text and sign in text:
                import pyarrow.compute as pc

                cells = [pc.replace_substring(each, stand_in, real) for each in batch.columns]
                batch = pa.RecordBatch.from_arrays(cells, schema=batch.schema)
        return batch
