"""What a model prints."""

import itertools

from .._base.messages import printable
from ._layers import names_of
from ._translation import Translation


def show(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), flush=True)


def summary(translation: Translation, vocabulary: int) -> str:
    data, *layers = translation.entries
    sparse = ", ".join(each["top"] for each in data["sparse"])
    rows = [
        ("Layer Type", "Input Name", "Output Name", "Output Shape"),
        ("Label", "", data["label"]["top"], _shape((data["label"]["label_dim"],))),
        ("Dense", "", data["dense"]["top"], _shape((data["dense"]["dense_dim"],))),
        ("Sparse", "", sparse, ""),
    ]
    for entry in layers:
        names = [entry["type"]], names_of(entry["bottom"]), names_of(entry["top"])
        for kind, bottom, top in itertools.zip_longest(*names, fillvalue=""):
            rows.append((kind, bottom, top, _shape(translation.shapes.get(top))))
    widths = [max(len(row[i]) for row in rows) for i in range(4)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, *[f"Vocabulary size: {vocabulary}"] * bool(vocabulary)])


def _shape(dims: tuple[int, ...] | None) -> str:
    return "" if dims is None else str((None, *dims))
