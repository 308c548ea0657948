"""Follows the tutorials as a reader does, but with a wheel in place of the clone.

tests/install-routes runs it in an empty environment, so it needs only the standard library.
"""

import contextlib
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGES = ("tutorial.md", "tutorial-recommending.md")
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SERVE = re.compile(r"^embertide serve .*", re.MULTILINE)


def serve(command, stack):
    """On a free port, until the page ends. Returns its address."""
    words = [*shlex.split(command, comments=True), "--port", "0"]
    server = stack.enter_context(subprocess.Popen(words, stderr=subprocess.PIPE, text=True))
    stack.callback(server.terminate)
    for line in server.stderr:
        print(line, end="", flush=True)
        if found := re.search(r"listening on http://(\S+)", line):
            return found[1]
    sys.exit("the server did not start")


def follow(page, wheel):
    address = None
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        for language, code in FENCED.findall(page.read_text()):
            if language == "python":
                subprocess.run([sys.executable, "-c", code], check=True)
            elif language == "sh":
                script = re.sub(
                    r"pip install ('?)\.", rf"pip install -q --only-binary :all: \1{wheel}", code
                )
                script = script.replace("curl ", "curl --fail-with-body ")
                script = SERVE.sub("", script).replace("localhost:8000", str(address))
                subprocess.run(["bash", "-ec", script], check=True)
                if server := SERVE.search(code):
                    address = serve(server[0], stack)
    assert address, f"{page.name} served no model"


if __name__ == "__main__":
    for name in PAGES:
        print(f"== {name}", flush=True)
        follow(DOCS / name, Path(sys.argv[1]).resolve())
