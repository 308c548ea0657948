"""Lists the public interface, a promise to a line. Run it to add the new ones to the fixture.

That also writes the options' names for editors.
"""

import contextlib
import enum
import importlib
import inspect
import io
import re
from pathlib import Path

import embertide as et
from embertide._base.options import declared
from embertide._base.signatures import own_parameters
from embertide._cli.commands import COMMANDS
from embertide._cli.parsing import parse
from embertide._model.definition import ModelOptions
from embertide._model.fit.recipe import Recipe
from keywords import KEYWORDS, keywords

ROOT = Path(__file__).resolve().parents[2]
PROMISED = ROOT / "tests" / "fixtures" / "interface.txt"
MODULES = ("", ".features", ".models", ".sklearn", ".torch", ".tensorflow")
MODULES += (".hugectr", ".hugectr.tools")
# Users are given these, and never make one.
GIVEN = ("Batch", "Batches", "FieldRows", "Profile", "Schema", "Table", "Tensor")


def _arguments(name, function):
    for place, each in enumerate(own_parameters(function)):
        if each.name != "self" and each.kind is not each.VAR_POSITIONAL:
            default = "" if each.default is each.empty else f"={each.default!r}"
            position = "*" if each.kind is each.KEYWORD_ONLY else place
            yield f"{name}({position}: {each.name}{default})"


def _members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("embertide")]
    # A ready-made model's members are listed once, as those of Model.
    inherited = et.Model.__mro__ if et.Model in ours[1:] else ()
    for member in {each for base in ours if base not in inherited for each in vars(base)}:
        if not member.startswith("_"):
            yield f"{name}.{member}"
            found = getattr(kind, member)
            if inspect.isfunction(found) or inspect.ismethod(found):
                yield from _arguments(f"{name}.{member}", found)


def _python():
    for module in (importlib.import_module(f"embertide{each}") for each in MODULES):
        for short in module.__all__:
            name, found = f"{module.__name__}.{short}", getattr(module, short)
            yield name
            if isinstance(found, enum.EnumMeta):
                yield from (f"{name}.{each.name}" for each in found)
                continue
            if callable(found) and short not in GIVEN:
                yield from _arguments(name, found)
            if inspect.isclass(found):
                yield from _members(name, found)


def _keywords():
    for name, kind in {"Model": ModelOptions, "Model.fit": Recipe}.items():
        yield from (f"embertide.{name}(*: {each})" for each in kind.__annotations__)
    for name in et.__all__:
        if inspect.isfunction(function := getattr(et, name)):
            names = {each.argument for each in declared(function).values()}
            names -= {each.name for each in own_parameters(function)}
            yield from (f"embertide.{name}(*: {each})" for each in names)


def flags_of(command):
    """Those that its help lists."""
    with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(SystemExit):
        parse(COMMANDS, [command, "--help"])
    lines = re.findall(r"^  (-.*?)(?:  |$)", shown.getvalue(), re.MULTILINE)
    return {form.split()[0] for line in lines for form in line.split(", ")}


def _flags():
    for name in COMMANDS:
        yield from (f"embertide {name} {flag}" for flag in flags_of(name))


def _c():
    header = (ROOT / "src" / "embertide" / "serve" / "embertide.h").read_text()
    code = " ".join(re.sub(r"/\*.*?\*/|#[^\n]*", "", header, flags=re.DOTALL).split())
    yield from re.findall(r"EMBERTIDE_API [^;]*|EMBERTIDE_\w+ = \d+|struct \w+ \{[^}]*}", code)


def interface():
    return {*_python(), *_keywords(), *_flags(), *_c()}


if __name__ == "__main__":
    KEYWORDS.write_text(keywords())
    known = PROMISED.read_text().splitlines() if PROMISED.exists() else ()
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(interface().union(known))))
