"""HugeCTR's and NVTabular's description of a data set: a list of files, and `_metadata.json`."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..._base.arguments import PathLike
from ..._base.text_files import read_text

GROUPS = ("labels", "conts", "cats")

_LIST_NAME = re.compile(r"file_?list.*\.txt$", re.IGNORECASE)


def is_file_list(path: PathLike) -> bool:
    return bool(_LIST_NAME.search(os.path.basename(path))) and os.path.isfile(path)


def read_file_list(path: str) -> list[str]:
    """A count, then that many paths. They are tried as they stand, and then beside the list."""
    count, *lines = [line.strip() for line in read_text(path).splitlines() if line.strip()] or [""]
    if not re.fullmatch(r"0*[1-9][0-9]{0,9}", count):
        raise ValueError(f"{path} must start with the number of its files, not {count[:40]!r}")
    if len(lines) < int(count):
        raise ValueError(f"{path} promises {int(count)} files, but lists {len(lines)}")
    return [_found(line, path) for line in lines[: int(count)]]


def _found(line: str, path: str) -> str:
    parts = re.split(r"[/\\]", line)
    moved = (os.path.join(os.path.dirname(path), *parts[skip:]) for skip in range(len(parts)))
    for each in (line, *moved):
        if os.path.isfile(each):
            return each
    raise FileNotFoundError(f"{path} lists {line}, which does not exist")


@dataclass
class Metadata:
    """Each group's columns in order, under the names that the files give them."""

    labels: list[str]
    conts: list[str]
    cats: list[str]
    aliases: list[tuple[str, str]]  # from the JSON's names to those
    origin: str = "_metadata.json"


def read_metadata(folders: Sequence[str], columns: Sequence[str]) -> Metadata | None:
    """From the first of the folders that has one. It picks columns by place, and not by name."""
    paths = (os.path.join(folder, "_metadata.json") for folder in folders)
    if not (path := next(filter(os.path.isfile, paths), None)):
        return None
    try:
        saved = json.loads(read_text(path))
        entries = [sorted((e["index"], e["col_name"]) for e in saved[name]) for name in GROUPS]
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{path} needs lists of {', '.join(GROUPS)}: {error!r}") from None
    places = [index for group in entries for index, _ in group]
    for index in places:
        if type(index) is not int or not 0 <= index < len(columns) or places.count(index) > 1:
            raise ValueError(
                f"{path}: index {index!r} is repeated, or not among the {len(columns)} columns"
            )
    labels, conts, cats = ([columns[index] for index, _ in group] for group in entries)
    aliases = [(str(name), columns[index]) for group in entries for index, name in group]
    return Metadata(labels, conts, cats, aliases)
