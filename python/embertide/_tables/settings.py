"""The base of optimizers and initializers: checked, immutable, and saved as JSON."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

_constants: dict[type, dict[str, Any]] = {}


@dataclasses.dataclass(frozen=True)
class Settings:
    """A subclass's keywords, such as `type="adam"`, go into its JSON beside its fields."""

    _checks: ClassVar[dict[str, Callable[[str, Any], object]]]

    def __init_subclass__(cls, **constants: Any) -> None:
        inherited = next((_constants[base] for base in cls.__mro__ if base in _constants), {})
        _constants[cls] = inherited | constants

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            checked = self._checks[field.name](field.name, getattr(self, field.name))
            object.__setattr__(self, field.name, checked)


def as_json(settings: Settings) -> dict[str, Any]:
    return _constants[type(settings)] | dataclasses.asdict(settings)
