"""Runs every code sample of the manual, page by page and in order."""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import embertide as et
from helpers import run_json
from manual_output import compare_or_refresh, is_wanted
from manual_setting import BEFORE, STAND_INS, start, start_server

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_python(code, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, "<sample>", "exec"), names)
    return printed.getvalue()


def check_pip(words):
    """`make test-install` runs pip itself."""
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert words[0] == "install"
    wanted = re.fullmatch(r"\.|(?:\.|embertide)\[(.+)\]", words[1])
    assert not wanted[1] or set(wanted[1].split(",")) <= set(extras)
    for word in set(words[2:]) - set((ROOT / "requirements-test.txt").read_text().split()):
        name = re.fullmatch(r"-Ccmake\.define\.(\w+)=\w+", word)[1]
        assert re.search(rf"(option|set)\({name} ", (ROOT / "CMakeLists.txt").read_text())


def run_shell(code, names):
    """A server may come last, and then runs on a free port until the page ends."""
    script, served = [], None
    for line in code.splitlines():
        assert not served
        if line.startswith("pip "):
            check_pip(shlex.split(line, comments=True)[1:])
        elif line.startswith("make "):
            words = [*shlex.split(line, comments=True), "--dry-run", "-C", str(ROOT)]
            script.append(shlex.join(words))
        elif line.startswith("embertide serve "):
            served = shlex.split(line, comments=True)[2:]
        else:
            script.append(line)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-e", "-c", "\n".join(script)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
        env=os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"},
    )
    assert done.returncode == 0, f"{code}\n{done.stdout}"
    return done.stdout + (start_server(names["page_stack"], *served) if served else "")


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
    if page.name == "trainers.md":  # test_trainers.py runs it, with its further requirements
        return []
    blocks = FENCED.finditer(page.read_text())
    return [each for each in blocks if each[1] and not re.search("predict_(spark|ray)", each[2])]


@pytest.fixture
def page_stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if samples_of(page) and is_wanted(page)],
    ids=lambda page: page.name,
)
def test_the_samples_run(page, page_stack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, printed = {"__name__": "__main__", "page_stack": page_stack} | start(page.name), {}
    waiting = {text: prepare for (name, text), prepare in BEFORE.items() if name == page.name}
    for sample in samples_of(page):
        language, code = sample.groups()
        with contextlib.ExitStack() as stack:
            for text in [text for text in waiting if text in code]:
                names |= waiting.pop(text)(stack)
            for pattern, stand_in in STAND_INS.items():
                code = re.sub(pattern, stand_in, code)
            printed[sample.end()] = RUNNERS[language](code, names)
    assert not waiting
    compare_or_refresh(page, printed)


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


def test_the_api_pages_have_every_public_name():
    pages = "".join(page.read_text() for page in (ROOT / "docs" / "api").glob("*.md"))
    assert set(et.__all__) <= set(re.findall(r"^::: embertide\.(\w+)$", pages, re.MULTILINE))
