"""The real output and pictures that the manual shows. `make docs-output` writes them anew.

A block under `<!-- output -->` is what the sample before it printed. Each of its lines must still
be printed, numbers apart. One under `<!-- output that varies -->` depends on timing, and is not
compared. One that ends in a line of three dots shows only the start, and keeps its length.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

REFRESH = os.environ.get("REFRESH_MANUAL") == "1"
SHOWN = re.compile(r"^(<!-- output( that varies)? -->\n```\n)(.*?)^```$", re.MULTILINE | re.DOTALL)
IMAGES = Path(__file__).resolve().parents[2] / "docs" / "images"
# What a page's samples leave, and for a web page the size of the window that shows it.
PICTURES = {
    "tutorial.md": ("report.png", "report/report.html", "900,820"),
    "tutorial-recommending.md": ("books.png", "books.png", None),
    "slow-training.md": ("profile.png", "report/report.html", "900,870"),
}
# A terminal shows these as a bar, which then goes.
PROGRESS = re.compile(r".* rows, [\d,]+/s.*\n")


def _tidy(printed):
    lines = PROGRESS.sub("", printed).replace(f"{Path.cwd()}/", "").splitlines()
    return "\n".join(line.rstrip() for line in lines).strip("\n") + "\n"


def _forms(text):
    text = re.sub(r"[0-9a-f]{16}|[-+]?\d[\d,.]*(e-?\d+)?|─+", "#", text)
    return {"".join(line.split()) for line in text.splitlines()} - {""}


def _draw(name, path, window):
    source = Path(path).resolve(strict=True)
    if not window:
        shutil.copy(source, IMAGES / name)
        return
    flags = ["--headless", "--no-sandbox", "--hide-scrollbars", f"--window-size={window}"]
    command = ["chromium", *flags, f"--screenshot={IMAGES / name}", source.as_uri()]
    subprocess.run(command, check=True, capture_output=True)


def is_wanted(page):
    """A refresh runs only the pages that show output."""
    return not REFRESH or SHOWN.search(page.read_text())


def compare_or_refresh(page, printed):
    """`printed` has each sample's output, by the place in the page at which the sample ends."""

    def renewed(shown):
        found = _tidy(printed[max(end for end in printed if end < shown.start())])
        if shown[3].endswith("\n...\n"):
            found = "".join(found.splitlines(True)[: shown[3].count("\n") - 1]) + "...\n"
        if not REFRESH and not shown[2]:
            assert shown[3]
            assert _forms(shown[3]) <= _forms(found), f"run `make docs-output`; it is now\n{found}"
        return f"{shown[1]}{found}```"

    text = SHOWN.sub(renewed, page.read_text())
    if REFRESH:
        page.write_text(text)
        if page.name in PICTURES:
            _draw(*PICTURES[page.name])
