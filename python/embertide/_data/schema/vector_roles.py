"""Makes one feature of the four fields of a Spark vector."""

import numpy as np

from ...features import Ids, Number
from ..formats.source import Source
from ..formats.spark_vectors import FIELDS, is_vector
from .choices import Choices
from .roles import Role
from .sample import take_sample

# Beyond this, filling in the sparse rows would cost more than it gains.
WIDEST_FILLED = 1024


def vector_roles(source: Source, choices: Choices, given: set[str]) -> dict[str, Role]:
    """For the fields of the vectors that the user said nothing of."""
    roles: dict[str, Role] = {}
    for name in (each.name for each in choices.first.types if is_vector(each.type)):
        fields = kind, size, indices, values = [f"{name}.{each}" for each in FIELDS]
        if not given.isdisjoint(fields) or not choices.first.has(*fields):
            continue
        sample = take_sample(source.splits(choices.expected), [kind, size]).columns
        any_dense = (sample[kind].row_numbers() == 1).any()
        roles |= {each: Role("part of a Spark vector", [], left_out=True) for each in fields}
        if any_dense and np.nan_to_num(sample[size].row_numbers()).max() <= WIDEST_FILLED:
            roles[values] = Role("Spark vectors", [Number(name, name=values)])
        else:
            bag = Ids(f"{name}.ids", name=indices, weights=values)
            roles |= {indices: Role("Spark vectors", [bag]), values: Role("weights", [])}
    return roles
