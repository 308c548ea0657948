"""Reads a model's bytecode, to foresee which of its layers' attributes it will use."""

import dis
import inspect
from collections.abc import Iterator
from types import CodeType


def attribute_paths(kind: type, method: str, framework: str) -> Iterator[list[str]]:
    """Each chain such as `.a.b.c` in a method, and in the others that it names, and so on.

    Methods from the modules whose names start with `framework` are passed over.
    """
    for code in _reachable_code(kind, method, framework):
        path: list[str] = []
        for each in dis.get_instructions(code):
            if each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                path.append(each.argval)
            elif path and each.opname != "EXTENDED_ARG":
                yield path
                path = []


def _reachable_code(kind: type, method: str, framework: str) -> Iterator[CodeType]:
    names, seen = [method], {"__init__"}
    while names:
        name = names.pop()
        members = [] if name in seen else [vars(base).get(name) for base in kind.__mro__]
        seen.add(name)
        functions = (each.fget if isinstance(each, property) else each for each in members)
        # Generated code, such as torch.fx's, has no module, and what is wrapped may have no code.
        codes = [
            getattr(inspect.unwrap(each), "__code__", each.__code__)
            for each in functions
            if inspect.isfunction(each) and not (each.__module__ or "").startswith(framework)
        ]
        for code in codes:
            codes += [each for each in code.co_consts if isinstance(each, CodeType)]
            names += code.co_names
            yield code
