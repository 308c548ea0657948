"""Builds a schema from the user's choices and a sample of the data."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base.messages import Notes
from ...features import Cross, Hour, Ids, Number, Weekday
from ..formats.source import Source
from .bins import bin_settings
from .choices import Choices, Feature, used_columns
from .doubts import tell_leaks, tell_roles, tell_rounded_ids
from .roles import UNIQUE, Role, find_weights, infer_role, weighted_role
from .sample import ColumnSample, Floats, Sample, each_chunk, take_sample
from .schema import Schema
from .statistics import dense_settings, feature_name, note_resemblances, sparse_settings
from .tasks import TASKS, settle_label, task_of
from .text_lists import find_cut, is_printed
from .times import falls_in_1970, find_format
from .vector_roles import vector_roles

_GIVEN = "as given"


def infer_schema(source: Source, choices: Choices, threads: int, bins: bool = False) -> Schema:
    columns = choices.select.names
    roles = _given_roles(choices)
    crosses = [each for each in choices.features if isinstance(each, Cross)]
    crossed = {name for cross in crosses for name in cross.features}
    vectors = vector_roles(source, choices, {*roles, *crossed})
    left_out = {name for name, role in (roles | vectors).items() if role.left_out} - crossed
    read = [name for name in dict.fromkeys(columns) if name not in left_out]
    splits = source.splits(choices.expected, read)
    forms = [name for role in vectors.values() for f in role.features for name in used_columns(f)]
    sample = take_sample(splits, list(dict.fromkeys(read + forms)))
    sample.threads = threads
    for column in sample.columns.values():
        column.printed = is_printed(column)
    for name, role in roles.items():
        listed = name in choices.roles
        role.features = [
            _completed(each, sample.columns[name], listed, source.note) for each in role.features
        ]

    labels = [
        settle_label(
            each, sample.columns[each.column], each_chunk(splits, each.column), source.note
        )
        for each in choices.labels_to_learn
    ]
    targets = [sample.columns[label["column"]].labels(label) for label in labels]
    _check_thinning(choices, targets)
    ordered = (each for each, label in zip(targets, labels, strict=True) if task_of(label).ordered)
    roles |= vectors
    free = [name for name in read if name not in roles]
    roles |= _inferred_roles(free, sample, next(ordered, np.empty(0)), choices.first.unnamed)
    _drop_taken_names(roles, free)
    if not crosses and not any(role.features for role in roles.values()):
        for name in [name for name, role in roles.items() if role.reason == UNIQUE]:
            roles[name] = Role(f"{UNIQUE}, but the only feature", [Ids(name)], doubtful=True)
    tell_roles(roles, source.note)

    features = [
        (each, roles[name].reason)
        for name in dict.fromkeys(columns)
        for each in roles[name].features
    ]
    plain = [feature for feature, _ in features]
    _check_names([*plain, *crosses])
    tell_rounded_ids(plain, sample, source.note)
    by_name = {label["name"]: each for label, each in zip(labels, targets, strict=True)}
    tell_leaks(plain, by_name, sample, source.note)
    dense, sparse = _settings(features, sample)
    note_resemblances(sparse, sample)
    for cross in crosses:
        sparse.append(_cross_settings(cross, sparse, sample, choices))
    if bins:
        sparse += bin_settings([roles[name].features for name in free], [*plain, *crosses], sample)
    ignored = [
        {"name": name, "reason": roles[name].reason} for name in columns if roles[name].left_out
    ]
    added = [name for each in source.additions for name in each.names]
    return Schema(
        {
            **({"added": added} if added else {}),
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


def _settings(
    features: list[tuple[Feature, str]], sample: Sample
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Of the dense ones and of the sparse ones, each with its reason."""

    def settle(feature: Feature) -> dict[str, Any]:
        if isinstance(feature, Number):
            return dense_settings(feature, sample)
        return sparse_settings(feature, sample)

    dense: list[dict[str, Any]] = []
    sparse: list[dict[str, Any]] = []
    found = sample.each(settle, (feature for feature, _ in features))
    for (feature, reason), settings in zip(features, found, strict=True):
        (dense if isinstance(feature, Number) else sparse).append(settings | {"reason": reason})
    return dense, sparse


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
    why = f"by {described.origin}"
    roles = {
        name: Role(f"no feature {why}", [], left_out=True) for name in choices.first.types.names
    }
    roles |= {each.column: Role(why, []) for each in choices.labels_to_learn}
    roles |= {name: Role(why, [Number(name)]) for name in described.conts}
    return roles | {name: Role(why, [Ids(name)]) for name in described.cats}


def _completed(feature: Feature, column: ColumnSample, listed: bool, note: Notes) -> Feature:
    """A given feature, with how its column is written. One that is only `listed` has no `split`."""
    if isinstance(feature, Hour | Weekday) and feature.format is None:
        start = f"column {feature.column!r} is read as"
        if times := find_format(column, column.row_numbers(), expected=True):
            if times.rival:
                note(f"{start} {times.format!r}, though {times.rival!r} fits too; give a format")
            return dataclasses.replace(feature, format=times.format)
        if falls_in_1970(column):
            note(f"{start} seconds since 1970, and ends before 1974; if it is not, give a format")
    elif isinstance(feature, Number | Ids) and feature.split is None:
        if (cut := find_cut(column)) is None or not cut.sure:
            return feature
        if isinstance(feature, Number):
            return dataclasses.replace(feature, split=cut.separator)
        if listed:
            note(
                f"column {feature.column!r} seems to hold lists, but --sparse makes each cell one "
                f"id; to cut them, declare Ids(split={cut.separator!r})"
            )
    return feature


def _inferred_roles(
    names: list[str], sample: Sample, labels: Floats, unnamed: Sequence[str]
) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    free = set(names)
    for name in names:
        if weights := find_weights(name, sample, free):
            roles[name] = weighted_role(name, weights, sample)
            roles[weights] = Role("weights", [])
    rest = [name for name in names if name not in roles]
    found = sample.each(lambda name: infer_role(name, sample, labels, name in unnamed), rest)
    return roles | dict(zip(rest, found, strict=True))


def _drop_taken_names(roles: dict[str, Role], inferred: list[str]) -> None:
    """The ids beside a count give way to another feature of their name."""
    names = Counter(feature_name(each) for role in roles.values() for each in role.features)
    for features in (roles[name].features for name in inferred):
        if len(features) > 1 and isinstance(features[1], Ids) and names[features[1].name or ""] > 1:
            del features[1]


def _check_thinning(choices: Choices, targets: list[Floats]) -> None:
    soft = any(((each > 0) & (each < 1)).any() for each in targets)
    if choices.negative_rate < 1 and (
        soft or [TASKS[each.task].has_negatives for each in choices.labels_to_learn] != [True]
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
