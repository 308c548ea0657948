"""Builds a schema from the user's choices and a sample of the data."""

import math
from collections import Counter
from typing import Any

import numpy as np

from .._messages import listed
from ..features import Cross, Ids, Number
from .choices import Choices, Feature, used_columns
from .counts import Floats
from .labels import settle_label
from .roles import UNIQUE, Role, find_weights, infer_role
from .sample import Sample, each_chunk, take_sample
from .schema import Schema
from .source import Source
from .statistics import dense_settings, feature_name, note_resemblances, sparse_settings

_GIVEN = "as given"


def infer_schema(source: Source, choices: Choices) -> Schema:
    columns = choices.select.names
    roles = _given_roles(choices)
    crosses = [each for each in choices.features if isinstance(each, Cross)]
    crossed = {name for cross in crosses for name in cross.features}
    left_out = {name for name, role in roles.items() if role.left_out} - crossed
    read = [name for name in dict.fromkeys(columns) if name not in left_out]
    splits = source.splits(choices.expected, read)
    sample = take_sample(splits, read)

    labels = [
        settle_label(
            each, sample.columns[each.column], each_chunk(splits, each.column), source.note
        )
        for each in choices.labels_to_learn
    ]
    targets = [sample.columns[label["column"]].labels(label) for label in labels]
    _check_thinning(choices, targets)
    # The order of classes means nothing.
    ordered = (each for each, label in zip(targets, labels, strict=True) if "classes" not in label)
    roles |= _inferred_roles([n for n in read if n not in roles], sample, next(ordered, None))
    if not crosses and not any(role.features for role in roles.values()):
        for name in [name for name, role in roles.items() if role.reason == UNIQUE]:
            roles[name] = Role(f"{UNIQUE}, but the only feature", [Ids(name)], doubtful=True)
    _tell_doubts(roles, source)

    features = [
        (each, roles[name].reason)
        for name in dict.fromkeys(columns)
        for each in roles[name].features
    ]
    _check_names([feature for feature, _ in features] + list(crosses))
    dense = [
        dense_settings(f, sample) | {"reason": why} for f, why in features if isinstance(f, Number)
    ]
    sparse = [
        sparse_settings(f, sample) | {"reason": why}
        for f, why in features
        if not isinstance(f, Number)
    ]
    note_resemblances(sparse, sample)
    for cross in crosses:
        sparse.append(_cross_settings(cross, sparse, sample, choices))
    ignored = [
        {"name": name, "reason": roles[name].reason} for name in columns if roles[name].left_out
    ]
    return Schema(
        {
            "columns": columns,
            "labels": labels,
            "weight": choices.weight,
            "negative_rate": choices.negative_rate,
            "dense": dense,
            "sparse": sparse,
            "ignored": ignored,
            "decimal": source.text.decimal,
            "sampled_rows": sample.rows,
            "choices": choices.record(),
        }
    )


def _given_roles(choices: Choices) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for name, role in choices.roles.items():
        made: dict[str, list[Feature]] = {"dense": [Number(name)], "sparse": [Ids(name)]}
        roles[name] = Role(_GIVEN, made.get(role, []), left_out=role == "ignored")
    for feature in choices.features:
        for place, name in enumerate(used_columns(feature)):
            roles.setdefault(name, Role(_GIVEN, [])).features += [feature] * (place == 0)
    for leaf in choices.first.leaves:
        if leaf.unusable and leaf.name not in roles:
            roles[leaf.name] = Role(leaf.unusable, [], left_out=True, doubtful=True)
    return _described_roles(choices) | roles


def _described_roles(choices: Choices) -> dict[str, Role]:
    if not (described := choices.described):
        return {}
    why = "by _metadata.json"
    roles = {
        name: Role(f"no feature {why}", [], left_out=True) for name in choices.first.types.names
    }
    roles |= {each.column: Role(why, []) for each in choices.labels_to_learn}
    roles |= {name: Role(why, [Number(name)]) for name in described.conts}
    return roles | {name: Role(why, [Ids(name)]) for name in described.cats}


def _inferred_roles(names: list[str], sample: Sample, labels: Floats | None) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    free = set(names)
    for name in names:
        if weights := find_weights(name, sample, free):
            roles[name] = Role("ids with weights", [Ids(name, weights=weights)])
            roles[weights] = Role("weights", [])
    return roles | {name: infer_role(name, sample, labels) for name in names if name not in roles}


def _tell_doubts(roles: dict[str, Role], source: Source) -> None:
    doubts: dict[tuple[bool, str], list[str]] = {}
    for name, role in roles.items():
        if role.doubtful:
            doubts.setdefault((role.left_out, role.reason), []).append(name)
    for (left_out, reason), names in doubts.items():
        source.note(f"{'left out' if left_out else 'read as ids'}: {listed(names)} ({reason})")


def _check_thinning(choices: Choices, targets: list[Floats]) -> None:
    soft = any(((each > 0) & (each < 1)).any() for each in targets)
    if choices.negative_rate < 1 and (
        soft or [each.task for each in choices.labels_to_learn] != ["binary"]
    ):
        raise ValueError("negative_rate needs one label, whose values are all 0 or 1")


def _check_names(features: list[Feature]) -> None:
    for name, count in Counter(map(feature_name, features)).items():
        if count > 1:
            raise ValueError(f"{count} features are named {name!r}; give each a name of its own")


def _cross_settings(
    cross: Cross, sparse: list[dict[str, Any]], sample: Sample, choices: Choices
) -> dict[str, Any]:
    known = {each["name"]: each for each in sparse if each["type"] != "cross"}
    parts = []
    for name in cross.features:
        column = name if name in known else choices.select.one(name)
        if column not in known:
            values = (
                sample.columns[column].numbers()[0] if column in sample.columns else np.array([])
            )
            if (np.nan_to_num(values, posinf=0) % 1).any():
                raise ValueError(f"column {column!r} holds fractions; cross its Buckets instead")
        parts.append(known.get(column) or sparse_settings(Ids(column), sample))
    length = math.prod(part["length"] for part in parts)
    return sparse_settings(cross, sample) | {"crossed": parts, "length": length, "reason": _GIVEN}
