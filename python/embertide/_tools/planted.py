"""Synthetic clicks with a known signal."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

BASE_LOGIT = -1.4
SIGNAL_FIELDS = 16
CROSSES = 4


def mix(values: NDArray[np.uint64], salt: int) -> NDArray[np.uint64]:
    """SplitMix64's finaliser. For each salt it maps distinct values to distinct values."""
    x: NDArray[np.uint64] = values + np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x


def scrambled(ranks: NDArray[np.uint64], field: int) -> NDArray[np.int64]:
    """The ids of a field's ranks. Fields share none, and hot ids are not neighbours."""
    return mix(ranks | np.uint64(field << 44), 1).view(np.int64)


def power_law_ranks(
    rng: np.random.Generator, size: int, exponent: float, rows: int
) -> NDArray[np.uint64]:
    """floor(x) - 1, for x with density x^-exponent on [1, size + 1)."""
    u = rng.random(rows)
    if exponent == 1:
        x = (size + 1.0) ** u
    else:
        x = (1 + u * ((size + 1.0) ** (1 - exponent) - 1)) ** (1 / (1 - exponent))
    ranks: NDArray[np.uint64] = np.clip(x - 1, 0, size - 1).astype(np.uint64)
    return ranks


def _effects(ids: NDArray[np.int64], salt: int) -> NDArray[np.float64]:
    """A fixed number for each id, uniform with mean 0 and variance 1."""
    bits = mix(ids.view(np.uint64), salt) >> np.uint64(11)
    return np.asarray((bits * 2.0**-52 - 1) * np.sqrt(3), np.float64)


def true_logits(
    ids: Sequence[NDArray[np.int64]], dense: NDArray[np.float32], signal_seed: int
) -> NDArray[np.float64]:
    """Effects of single ids, pairs of ids and dense columns, with variances 1, 1/2 and 1/4."""
    salt = signal_seed + 2
    logits = np.full(dense.shape[1], BASE_LOGIT)
    singles = ids[:SIGNAL_FIELDS]
    for column in singles:
        logits += _effects(column, salt) / np.sqrt(len(singles))
    pairs = min(len(ids) // 2, CROSSES)
    for i in range(pairs):
        left, right = (_effects(column, salt) for column in ids[2 * i : 2 * i + 2])
        logits += (-1) ** i * left * right / np.sqrt(2 * pairs)
    for weight, values in zip(_effects(np.arange(len(dense)), salt), dense, strict=True):
        logits += weight * values / (2 * np.sqrt(len(dense)))
    return logits
