"""`/predict`."""

import functools
from typing import Any, TypeAlias

import msgspec

from ..._data.formats.in_memory import as_columns
from .documents import check_containers, read_request
from .service import Served, Service

_One: TypeAlias = int | float | str | bool | None
_Flat: TypeAlias = _One | list[_One]
_LONGEST_LAYOUT = 1 << 16  # characters of names, of a layout that is kept


class _Predict(msgspec.Struct, forbid_unknown_fields=True):
    rows: list[dict[str, Any]] | dict[str, Any] = {}
    shared: dict[str, Any] | None = None
    output: str | None = None


class Predicting:
    """Any number of threads may call it."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._names: tuple[str, ...] = ()  # of the last request's rows

    def answer(self, served: Served, body: bytes) -> bytes:
        asked, rows, columns = self._read_alike(body) or self._read(body)
        shared = asked.shared or {}
        scores = self._service.score(served, rows, columns, shared, asked.output)
        answer = {"scores": scores.tolist(), "revision": served.revision}
        if scores.ndim > 1 and asked.output is None:
            answer["outputs"] = served.signature.outputs
        return msgspec.json.encode(answer)

    def _read_alike(self, body: bytes) -> tuple[Any, int, dict[str, Any]] | None:
        """If each row has just the names that the last request's had, it needs no dict."""
        if not (names := self._names):
            return None
        check_containers(body)
        try:
            asked = _decoder(names).decode(body)
        except (msgspec.DecodeError, ValueError):
            return None
        columns = zip(*map(msgspec.structs.astuple, asked.rows), strict=True)
        return asked, len(asked.rows), dict(zip(names, columns, strict=False))

    def _read(self, body: bytes) -> tuple[Any, int, dict[str, Any]]:
        asked = read_request(body, _Predict)
        if isinstance(asked.rows, dict):
            columns = {name: x for name, x in asked.rows.items() if isinstance(x, list)}
            singles = {name: x for name, x in asked.rows.items() if name not in columns}
            for name in singles.keys() & (asked.shared or {}).keys():
                raise ValueError(f"the request has column {name!r} both shared and not")
            asked.shared = singles | (asked.shared or {})
            if len(lengths := set(map(len, columns.values()))) > 1:
                raise ValueError(f"the request's columns differ in length: {sorted(lengths)}")
            return asked, min(lengths, default=1), columns
        self._service.limits.check_rows(len(asked.rows))
        columns = as_columns(asked.rows)
        letters = "".join(columns)
        # msgspec takes no other names for fields.
        if len(letters) <= _LONGEST_LAYOUT and letters.isprintable() and not {*letters} & {*'"\\'}:
            self._names = tuple(columns)
        return asked, len(asked.rows), columns


@functools.lru_cache(16)
def _decoder(names: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    fields = {f"f{place}": name for place, name in enumerate(names)}
    strict: dict[str, Any] = {"forbid_unknown_fields": True, "gc": False}
    row: Any = msgspec.defstruct("Row", [(x, _Flat) for x in fields], rename=fields, **strict)
    parts: list[Any] = [
        ("rows", list[row]),
        ("shared", dict[str, _Flat] | None, None),
        ("output", str | None, None),
    ]
    return msgspec.json.Decoder(msgspec.defstruct("Request", parts, **strict))
