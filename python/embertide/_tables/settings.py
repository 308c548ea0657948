"""The base of optimizers and initializers: checked, immutable, and saved as JSON."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar


@dataclasses.dataclass(frozen=True)
class Settings:
    _type: ClassVar[str]
    _checks: ClassVar[dict[str, Callable[[str, Any], object]]]

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            checked = self._checks[field.name](field.name, getattr(self, field.name))
            object.__setattr__(self, field.name, checked)

    def _json(self) -> dict[str, Any]:
        return {"type": self._type, **dataclasses.asdict(self)}
