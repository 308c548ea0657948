"""The base of optimizers and initializers: checked, immutable, and saved as JSON."""

import dataclasses
from typing import Any

from .._base.options import check_fields

# For a field that earlier releases lack: their settings, which are compared as text, stay the same.
LEFT_OUT_AT_DEFAULT = {"optional": True}

_constants: dict[type, dict[str, Any]] = {}


@dataclasses.dataclass(frozen=True)
class Settings:
    """A subclass's keywords, such as `type="adam"`, go into its JSON beside its fields."""

    def __init_subclass__(cls, **constants: Any) -> None:
        inherited = next((_constants[base] for base in cls.__mro__ if base in _constants), {})
        _constants[cls] = inherited | constants

    def __post_init__(self) -> None:
        check_fields(self)


def as_json(settings: Settings) -> dict[str, Any]:
    values = dataclasses.asdict(settings)
    for each in dataclasses.fields(settings):
        if each.metadata == LEFT_OUT_AT_DEFAULT and values[each.name] == each.default:
            del values[each.name]
    return _constants[type(settings)] | values
