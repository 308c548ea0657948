"""Runs every code sample of the manual, page by page and in order."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from helpers import run_json
from manual_setting import BEFORE, STAND_INS, start

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_python(code, names):
    exec(compile(code, "<sample>", "exec"), names)


def check_pip(words):
    """`make test-install` runs pip itself."""
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert words[0] == "install"
    assert words[1] in (".", *(f"embertide[{name}]" for name in extras))
    for word in words[2:]:
        name = re.fullmatch(r"-Ccmake\.define\.(\w+)=\w+", word)[1]
        assert re.search(rf"(option|set)\({name} ", (ROOT / "CMakeLists.txt").read_text())


def run_shell(code, _):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    for line in code.splitlines():
        words = shlex.split(line, comments=True)
        if words[0] == "pip":
            check_pip(words[1:])
            continue
        if words[0] == "make":
            words += ["--dry-run", "-C", str(ROOT)]
        done = subprocess.run(
            words, capture_output=True, text=True, timeout=300, env=os.environ | {"PATH": path}
        )
        assert done.returncode == 0, f"{line}\n{done.stderr}"


def run_job(code, _):
    Path("job.toml").write_text(code)
    assert run_json("train", "--config", "job.toml", "--out", "job-model")["rows"] > 0


def check_cmake(code, _):
    """Another test builds that example."""
    built = (ROOT / "examples" / "c" / "CMakeLists.txt").read_text()
    assert set(code.splitlines()) <= set(built.splitlines())


RUNNERS = {"python": run_python, "sh": run_shell, "toml": run_job, "cmake": check_cmake}


def samples_of(page):
    """A block with no language shows output. tests/cluster runs those for Spark and Ray."""
    if page.name == "clusters.md":
        return []
    return [(language, code) for language, code in FENCED.findall(page.read_text()) if language]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if samples_of(page)], ids=lambda page: page.name
)
def test_the_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"} | start(page.name)
    waiting = {text: prepare for (name, text), prepare in BEFORE.items() if name == page.name}
    for language, code in samples_of(page):
        with contextlib.ExitStack() as stack:
            for text in [text for text in waiting if text in code]:
                names |= waiting.pop(text)(stack)
            for pattern, stand_in in STAND_INS.items():
                code = re.sub(pattern, stand_in, code)
            RUNNERS[language](code, names)
    assert not waiting


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = FENCED.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", FENCED.sub("", target.read_text()), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{path}#{anchor}"
