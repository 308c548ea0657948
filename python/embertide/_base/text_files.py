"""Small text files that people write: settings, graphs and lists."""

import json

from .arguments import PathLike


def read_text(path: PathLike, most_mib: int = 64, errors: str = "surrogateescape") -> str:
    """From UTF-8, UTF-16 or UTF-32. By default other bytes are kept as file names keep them."""
    with open(path, "rb") as file:
        data = file.read((most_mib << 20) + 1)
    if len(data) > most_mib << 20:
        raise ValueError(f"{path} is beyond the limit of {most_mib} MiB")
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: {error}") from None
