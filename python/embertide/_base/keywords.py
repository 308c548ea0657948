"""For editors, what `**options` take. tests/python/interface.py writes this file."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, TypedDict


class FitOptions(TypedDict, total=False):
    accumulate: int | None
    clip_norm: float | None
    decay: Literal["polynomial", "cosine"] | None
    decay_power: float | None
    decay_steps: int | None
    eval_every: int | None
    final_rate: float | None
    group: str | None
    monitor: str | None
    patience: int | None
    plateau_factor: float | None
    plateau_patience: int | None
    warmup_steps: int | None


class ScoreOptions(TypedDict, total=False):
    decimal: str | None
    device: Any
    device_memory: str | int | None
    encoding: str | None
    header: bool | None
    join: Any
    memory: str | int | None
    precision: str | None
    quotes: bool | None
    separator: str | None
    spill_dir: str | PathLike[str] | None
    threads: int | None


class RecommendOptions(TypedDict, total=False):
    decimal: str | None
    device: Any
    device_memory: str | int | None
    encoding: str | None
    header: bool | None
    memory: str | int | None
    precision: str | None
    quotes: bool | None
    separator: str | None
    spill_dir: str | PathLike[str] | None
    threads: int | None


class InspectOptions(TypedDict, total=False):
    batch_size: int
    bins: bool | None
    cache: bool | str | int
    decimal: str | None
    dense: str | Sequence[str] | None
    drop_remainder: bool
    encoding: str | None
    features: Sequence[Any]
    filesystem: Any
    header: bool | None
    history_length: int | None
    ignore: str | Sequence[str] | None
    item: str | None
    join: Any
    label: Any
    negative_rate: float
    positive: str | int | float | None
    quotes: bool | None
    rank: int
    seed: int
    separator: str | None
    shuffle: bool
    shuffle_window: int | None
    skip_bad_rows: bool
    sparse: str | Sequence[str] | None
    streams: int
    task: Literal["binary", "regression", "multiclass"]
    threads: int | None
    threshold: float | None
    time: str | None
    user: str | None
    weight: str | None
    world_size: int | None


class ReviseOptions(TypedDict, total=False):
    activation: str | None
    attention: Sequence[int] | None
    attention_layers: int | None
    batch_norm: bool | None
    bottom: Sequence[int] | None
    cin: Sequence[int] | None
    context: Sequence[str] | None
    cross_layers: int | None
    dim: int | None
    dropout: float | None
    experts: int | None
    expire_after: int | None
    freeze: Sequence[str] | None
    gate: Sequence[int] | None
    head_dim: int | None
    heads: int | None
    hidden: Sequence[int] | None
    history: Any
    ignore: str | Sequence[str] | None
    l2: float | None
    levels: int | None
    lr: float | None
    min_count: int | None
    model: str | None
    negative_rate: float | None
    optimizer: str | None
    rank: int | None
    row_decay: float | None
    rows: Literal["fp32", "fp16"] | None
    second_context: Sequence[str] | None
    second_hidden: Sequence[int] | None
    softmax: bool | None
    structure: Literal["parallel", "stacked"] | None
    table_l2: float | None
    table_lr: float | None
    table_optimizer: str | None
    tables: dict[str, dict[str, Any]] | None
    task_experts: int | None
    towers: Sequence[int] | None


class JobOptions(TypedDict, total=False):
    accumulate: int | None
    activation: str | None
    attention: Sequence[int] | None
    attention_layers: int | None
    batch_norm: bool | None
    batch_size: int | None
    bins: bool | None
    bottom: Sequence[int] | None
    cache: bool | str | int | None
    checkpoint_every: int | None
    cin: Sequence[int] | None
    clip_norm: float | None
    context: Sequence[str] | None
    cross_layers: int | None
    decay: Literal["polynomial", "cosine"] | None
    decay_power: float | None
    decay_steps: int | None
    decimal: str | None
    dense: str | Sequence[str] | None
    device: Any
    device_memory: str | int | None
    dim: int | None
    drop_remainder: bool | None
    dropout: float | None
    encoding: str | None
    epochs: int | Literal["auto"] | None
    eval: Any
    eval_every: int | None
    experts: int | None
    expire_after: int | None
    features: Sequence[Any] | None
    final_rate: float | None
    freeze: Sequence[str] | None
    gate: Sequence[int] | None
    group: str | None
    head_dim: int | None
    header: bool | None
    heads: int | None
    hidden: Sequence[int] | None
    history: Any
    history_length: int | None
    holdout: float | None
    holdout_from: str | None
    ignore: str | Sequence[str] | None
    init_from: str | PathLike[str] | None
    item: str | None
    join: Any
    keep_spelling: bool | None
    l2: float | None
    label: Any
    levels: int | None
    log_dir: str | PathLike[str] | None
    log_every: int | None
    lr: float | None
    max_steps: int | None
    memory: str | int | None
    min_count: int | None
    model: str | None
    monitor: str | None
    negative_rate: float | None
    optimizer: str | None
    patience: int | None
    plateau_factor: float | None
    plateau_patience: int | None
    positive: str | int | float | None
    precision: str | None
    processes: int | None
    quotes: bool | None
    rank: int | None
    resume: bool | None
    row_decay: float | None
    rows: Literal["fp32", "fp16"] | None
    second_context: Sequence[str] | None
    second_hidden: Sequence[int] | None
    seed: int | None
    separator: str | None
    shuffle: bool | None
    shuffle_window: int | None
    skip_bad_rows: bool | None
    softmax: bool | None
    sparse: str | Sequence[str] | None
    spill_dir: str | PathLike[str] | None
    streams: int | None
    structure: Literal["parallel", "stacked"] | None
    table_l2: float | None
    table_lr: float | None
    table_optimizer: str | None
    tables: dict[str, dict[str, Any]] | None
    task: Literal["binary", "regression", "multiclass"] | None
    task_experts: int | None
    threads: int | None
    threshold: float | None
    time: str | None
    towers: Sequence[int] | None
    user: str | None
    warmup_steps: int | None
    weight: str | None


class TrainOptions(JobOptions, total=False):
    follow: bool | None
    negatives: int | None
    publish: str | PathLike[str] | None
    publish_every: float | None
    temperature: float | None
    time_format: str | None


class ProfileOptions(JobOptions, total=False):
    config: str | PathLike[str] | None
    data: Any
    out: str | PathLike[str] | None
    seconds: float | None
