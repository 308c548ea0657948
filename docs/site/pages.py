"""MkDocs's hooks. Pages are written to be read in the repository, and these fit them to a site."""

import os
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
AT_ROOT = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")
LINK = re.compile(r"\[([^]]*)\]\((?!https:)([^)#\s]+)(#[^)]*)?\)")


def on_files(files: Files, config: MkDocsConfig) -> None:
    for name in AT_ROOT:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """The root's pages join those of docs/. A link to another file, such as code, becomes text."""
    source, folder = Path(page.file.abs_src_path), (DOCS / page.file.src_uri).parent

    def fitted(link: re.Match[str]) -> str:
        target = (source.parent / link[2]).resolve()
        if target.parent == ROOT and target.name in AT_ROOT:
            target = DOCS / target.name
        elif not target.exists():
            return link[0]
        elif not target.is_relative_to(DOCS):
            return link[1]
        return f"[{link[1]}]({os.path.relpath(target, folder)}{link[3] or ''})"

    # GitHub needs a bar within a table's code to be escaped, and Python-Markdown shows the escape.
    return re.sub(
        r"`[^`\n]*`", lambda code: code[0].replace(r"\|", "|"), LINK.sub(fitted, markdown)
    )
