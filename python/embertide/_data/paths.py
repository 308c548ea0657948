"""From files, folders and globs to a list of files."""

import glob
import os
from collections.abc import Iterable


def expand(patterns: Iterable[str]) -> list[str]:
    """Keeps the patterns' order, and sorts the files of each by path."""
    files: list[str] = []
    for pattern in patterns:
        matches = (
            [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
        )
        if not matches:
            raise FileNotFoundError(f"no such file or folder: {pattern}")
        named = matches == [pattern]
        # A pattern with ** matches both a folder and the files in it.
        found = dict.fromkeys(
            file for match in matches if named or _is_data(match) for file in _files_under(match)
        )
        if not found:
            raise FileNotFoundError(f"no data files in {pattern}")
        files.extend(found)
    return files


def _is_data(path: str) -> bool:
    """Spark and Hive keep their bookkeeping under names that start with a dot or an underscore."""
    return not os.path.basename(path).startswith((".", "_"))


def _files_under(path: str) -> list[str]:
    if os.path.isdir(path):
        inside = (os.path.join(path, name) for name in sorted(os.listdir(path)))
        return [file for entry in inside if _is_data(entry) for file in _files_under(entry)]
    if not os.path.isfile(path):
        raise ValueError(f"{path} is not a regular file; data is read more than once")
    return [path]
