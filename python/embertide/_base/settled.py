"""Refuses the assignments that would look like a change of setting, and change nothing."""

from typing import TYPE_CHECKING

from .signatures import own_parameters


class Settled:
    """Any other name can be assigned. So can all in a user's subclass, which may read them."""

    @classmethod
    def _ways(cls) -> dict[str, str]:
        """For each refused name, what to do instead. By default, the constructor's arguments."""
        return {
            each.name: f"give {each.name}= when you make the {cls.__name__}"
            for each in own_parameters(cls)
        }

    if not TYPE_CHECKING:  # which would then allow any attribute

        def __setattr__(self, name: str, value: object) -> None:
            kind = type(self)
            guarded = not name.startswith("_") and kind.__module__.startswith("embertide.")
            if guarded and (way := self._ways().get(name)):
                raise AttributeError(f"{kind.__name__}.{name} cannot be assigned; {way}")
            super().__setattr__(name, value)


def rate_ways(owner: str) -> dict[str, str]:
    """For the names that frameworks give to an optimizer's settings."""
    names = ("lr", "learning_rate", "momentum", "weight_decay", "l2", "row_decay")
    return dict.fromkeys(names, f"give {owner} an optimizer, such as optimizer=et.Adam(lr=0.01)")
