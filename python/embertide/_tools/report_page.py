"""A report is one HTML page that needs nothing else, and may load or run nothing."""

import os
from collections.abc import Iterable
from pathlib import Path

from .._base.output import replacing

_STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 900px; margin: 2em auto; padding: 0 1em }
h2 { font-size: 1.1em; margin: 1.6em 0 .4em }
table { border-collapse: collapse; width: 100%; table-layout: fixed }
th, td { padding: 2px 12px 2px 0; text-align: left; font-weight: normal; overflow-wrap: anywhere }
td { font-variant-numeric: tabular-nums }
tr { border-top: 1px solid #8883 }
text { font-size: 12px; fill: currentColor }
.axis { fill: none; stroke: #888 }
polyline { fill: none; stroke: #0072b2; stroke-width: 2 }
"""


def make_folder(folder: str) -> None:
    """Finds before the work what would otherwise fail after it."""
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise ValueError(f"cannot write the report to {folder}: it is not a folder")
    os.makedirs(folder, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot write the report to {folder}: it is not writable")


def write_page(folder: str, kind: str, style: str, body: Iterable[str]) -> str:
    """Returns its path."""
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        '<meta name="viewport" content="width=device-width">'
        f"<title>Embertide {kind}</title><style>{_STYLE}{style}</style>"
    )
    with replacing(path := os.path.join(folder, "report.html")) as draft:
        Path(draft).write_text("\n".join([head, *body]), encoding="utf-8")
    return path
