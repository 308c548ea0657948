"""The estimators' parameters, each by name, as scikit-learn and editors need them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from .._base.arguments import PathLike
from .._base.sizes import Size
from .._data.schema.choices import Feature

Columns: TypeAlias = str | Sequence[str | int] | None


@dataclass(repr=False, eq=False)
class Parameters(BaseEstimator):
    """All but the last two are options of `embertide.train`, and None leaves one to it.

    A test holds them to `train`'s, less those that it lists as not applying.
    """

    model: str | None = None
    _: KW_ONLY
    # Columns
    dense: Columns = None
    sparse: Columns = None
    ignore: Columns = None
    features: Sequence[Feature] | None = None
    bins: bool | None = None
    join: object = None
    user: str | None = None
    item: str | None = None
    time: str | None = None
    history_length: int | None = None
    skip_bad_rows: bool | None = None
    # The network
    dim: int | None = None
    hidden: Sequence[int] | None = None
    dropout: float | None = None
    batch_norm: bool | None = None
    activation: str | None = None
    cross_layers: int | None = None
    structure: str | None = None
    rank: int | None = None
    bottom: Sequence[int] | None = None
    history: Mapping[str, str] | None = None
    attention: Sequence[int] | None = None
    softmax: bool | None = None
    towers: Sequence[int] | None = None
    experts: int | None = None
    task_experts: int | None = None
    levels: int | None = None
    cin: Sequence[int] | None = None
    attention_layers: int | None = None
    heads: int | None = None
    head_dim: int | None = None
    second_hidden: Sequence[int] | None = None
    gate: Sequence[int] | None = None
    context: Sequence[str] | None = None
    second_context: Sequence[str] | None = None
    # Tables and optimizers
    tables: Mapping[str, Mapping[str, Any]] | None = None
    rows: str | None = None
    min_count: int | None = None
    expire_after: int | None = None
    keep_spelling: bool | None = None
    optimizer: str | None = None
    lr: float | None = None
    l2: float | None = None
    table_optimizer: str | None = None
    table_lr: float | None = None
    table_l2: float | None = None
    row_decay: float | None = None
    # Training
    init_from: PathLike | None = None
    freeze: Sequence[str] | None = None
    epochs: int | Literal["auto"] | None = None
    max_steps: int | None = None
    batch_size: int | None = None
    shuffle: bool | None = None
    shuffle_window: int | None = None
    drop_remainder: bool | None = None
    cache: bool | Size | None = None
    negative_rate: float | None = None
    warmup_steps: int | None = None
    decay: str | None = None
    decay_steps: int | None = None
    decay_power: float | None = None
    final_rate: float | None = None
    clip_norm: float | None = None
    accumulate: int | None = None
    # Evaluation
    holdout: float | None = None
    holdout_from: str | None = None
    eval_every: int | None = None
    group: str | None = None
    monitor: str | None = None
    patience: int | None = None
    plateau_factor: float | None = None
    plateau_patience: int | None = None
    log_dir: PathLike | None = None
    log_every: int | None = None
    # Resources
    threads: int | None = None
    memory: Size | None = None
    spill_dir: PathLike | None = None
    device: str | None = None
    device_memory: Size | None = None
    precision: str | None = None

    random_state: int | np.random.RandomState | None = 0
    verbose: bool = False
