"""Gives `help`, and a notebook's completions, the names that a function's `**options` take."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar, get_args, get_origin

_Function = TypeVar("_Function", bound=Callable[..., Any])


class PassedOn(inspect.Parameter):
    """One of the names that `**options` take."""

    __slots__ = ()


def plain_hint(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint


def passed_on(name: str, hint: Any, default: Any = None) -> PassedOn:
    return PassedOn(name, PassedOn.KEYWORD_ONLY, default=default, annotation=plain_hint(hint))


def keywords_of(*owners: Callable[..., Any]) -> dict[str, PassedOn]:
    """Their arguments that have a default. Of those that share a name, the first counts."""
    return {
        each.name: passed_on(each.name, each.annotation, each.default)
        for owner in reversed(owners)
        for each in inspect.signature(owner).parameters.values()
        if each.default is not each.empty
    }


def own_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Those that are written out in its definition."""
    every = inspect.signature(function).parameters.values()
    return [e for e in every if not isinstance(e, PassedOn) and e.kind is not e.VAR_KEYWORD]


def spelled_out(keywords: Mapping[str, PassedOn]) -> Callable[[_Function], _Function]:
    """The keywords take the place of `**options` in a function's signature."""

    def decorate(function: _Function) -> _Function:
        own = {each.name: each for each in own_parameters(function)}
        every = [*own.values(), *(each for name, each in keywords.items() if name not in own)]
        vars(function)["__signature__"] = inspect.signature(function).replace(parameters=every)
        return function

    return decorate
