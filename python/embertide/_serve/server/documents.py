"""Reads JSON within the limits."""

import json
from itertools import chain
from typing import Any, TypeVar

import msgspec

from .limits import MOST_CONTAINERS, MOST_DEPTH, Refusal, check_columns, check_values, past

_Request = TypeVar("_Request")
_TOO_DEEP = f"the JSON is nested beyond the limit of {MOST_DEPTH} levels"


def _check_containers(text: bytes) -> None:
    """Before any is made. Brackets within strings count too."""
    if len(text) > MOST_CONTAINERS and text.count(b"{") + text.count(b"[") > MOST_CONTAINERS:
        raise past("the JSON's arrays and objects are", MOST_CONTAINERS)


def read_request(text: bytes, kind: type[_Request]) -> _Request:
    _check_containers(text)
    try:
        document = _parsed(text)
    except RecursionError:
        raise Refusal(400, _TOO_DEEP) from None
    except ValueError as error:
        raise ValueError(f"the body is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise ValueError("the body must be a JSON object")
    _check_levels(document)
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise Refusal(400, str(error)) from None


def _parsed(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        # This one is slower, but takes NaN, which Python's clients write, and a byte-order mark.
        return json.loads(text)


def _check_levels(document: object) -> None:
    """Objects side by side become a table, in which each has every other's names."""
    level = [document]
    for _ in range(MOST_DEPTH + 1):
        kinds = set(map(type, level))
        if list not in kinds and dict not in kinds:
            return
        objects = [each for each in level if type(each) is dict]
        if objects:
            check_columns(names := len(set(chain.from_iterable(objects))))
            check_values(names * (len(objects) + level.count(None)))
        lists = [each for each in level if type(each) is list]
        level = [*chain.from_iterable(lists), *chain.from_iterable(map(dict.values, objects))]
    raise Refusal(400, _TOO_DEEP)
