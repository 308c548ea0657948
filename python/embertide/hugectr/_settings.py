"""The solver, reader and cache of a HugeCTR script, and what each means here."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from .._base.arguments import PathLike, positive, real, whole
from .._base.messages import Notes
from . import _unused
from ._enums import Check_t, DataReaderType_t, MetricsType, TrainPSType_t

note = Notes()


def refuse(where: str, options: Iterable[str]) -> None:
    for name in options:
        raise NotImplementedError(f"embertide.hugectr does not support {name} in {where}")


def check_member(name: str, value: object, kind: type[Enum], *supported: str) -> None:
    """Without `supported`, all members are."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a member of hugectr.{kind.__name__}, not {value!r}")
    if supported and value.name not in supported:
        refuse(name, [f"{kind.__name__}.{value.name}"])


def as_paths(given: PathLike | Sequence[PathLike]) -> list[str]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    return [os.fspath(each) for each in paths if each]


class TrainingCallback:
    """Derive from it, and give the solver some as `training_callbacks`. Iterations count from 0."""

    def on_training_start(self) -> None:
        pass

    def on_training_end(self, current_iter: int) -> None:
        pass

    def on_eval_start(self, current_iter: int) -> bool:
        return False

    def on_eval_end(self, current_iter: int, eval_results: dict[str, float]) -> bool:
        """True ends the training."""
        return False


@dataclass(frozen=True, kw_only=True)
class Solver:
    model_name: str = ""
    seed: int = 0
    lr: float = 0.001
    warmup_steps: int = 1
    decay_start: int = 0
    decay_steps: int = 1
    decay_power: float = 2.0
    end_lr: float = 0.0
    max_eval_batches: int = 100
    batchsize_eval: int = 2048
    batchsize: int = 2048
    vvgpu: Sequence[Sequence[int]] = ((0,),)
    repeat_dataset: bool = True
    metrics_spec: Mapping[MetricsType, float] = field(default_factory=lambda: {MetricsType.AUC: 1})
    i64_input_key: bool = False
    drop_incomplete_batch: bool = True
    training_callbacks: Sequence[TrainingCallback] = ()
    _unused: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("batchsize", "batchsize_eval"):
            whole(name, getattr(self, name))
        for name in ("seed", "warmup_steps", "decay_start", "decay_steps", "max_eval_batches"):
            whole(name, getattr(self, name), 0, 2**64 - 1)
        positive("lr", self.lr)
        real("end_lr", self.end_lr)
        real("decay_power", self.decay_power, 1)
        for metric in self.metrics_spec:
            check_member("metrics_spec", metric, MetricsType, "AUC", "AverageLoss", "HitRate")
        if not all(isinstance(each, TrainingCallback) for each in self.training_callbacks):
            raise TypeError("training_callbacks must derive from hugectr.TrainingCallback")

    def schedule(self) -> dict[str, Any]:
        """As the engine's trainer takes it. With no `decay_steps`, the rate drops at once."""
        return {
            "warmup_steps": self.warmup_steps,
            "decay": "polynomial" if self.decay_start else None,
            "decay_start": max(self.decay_start - 1, 0),  # its steps count from 1
            "decay_steps": self.decay_steps or 1,
            "decay_power": self.decay_power,
            "least_rate": self.end_lr / self.lr,
        }


def CreateSolver(model_name: str = "", seed: int = 0, **options: Any) -> Solver:
    """Takes HugeCTR's arguments, with its defaults."""
    unused = _unused.take(options, _unused.SOLVER)
    refuse("CreateSolver", options.keys() - {each.name for each in dataclasses.fields(Solver)})
    return Solver(model_name=model_name, seed=seed, _unused=unused, **options)


class DataReaderParams:
    """A source is a file list, or for Raw and RawAsync a file. A Norm file shows its checksums."""

    # As an earlier release's pickle has them.
    data_reader_type = DataReaderType_t.Parquet
    num_samples = eval_num_samples = 0

    def __init__(
        self,
        data_reader_type: DataReaderType_t,
        source: PathLike | Sequence[PathLike],
        keyset: PathLike | Sequence[PathLike] = (),
        eval_source: PathLike = "",
        check_type: Check_t = Check_t.Non,
        *,
        num_samples: int = 0,
        eval_num_samples: int = 0,
        float_label_dense: bool = False,
        slot_size_array: Sequence[int] = (),
        async_param: _unused.AsyncParam | None = None,
        **options: Any,
    ) -> None:
        check_member("data_reader_type", data_reader_type, DataReaderType_t)
        check_member("check_type", check_type, Check_t)
        self._unused = [*_unused.take(options, _unused.READER), *_unused.unused_by(async_param)]
        refuse("DataReaderParams", options)
        self.data_reader_type, self.float_label_dense = data_reader_type, bool(float_label_dense)
        self.async_param = async_param if data_reader_type.name == "RawAsync" else None
        self.source, self.keyset = as_paths(source), as_paths(keyset)
        self.eval_source = os.fspath(eval_source)
        self.num_samples = whole("num_samples", num_samples, 0)
        self.eval_num_samples = whole("eval_num_samples", eval_num_samples, 0)
        if not data_reader_type.name.startswith("Raw"):
            self._unused += [n for n in ("num_samples", "eval_num_samples") if getattr(self, n)]
        self.slot_size_array = [whole("a slot size", each, 0) for each in slot_size_array]


@dataclass(frozen=True)
class HMemCacheConfig:
    num_blocks: int


def CreateHMemCache(num_blocks: int, target_hit_rate: float, max_num_evict: int) -> HMemCacheConfig:
    """Each block adds the tables' workspace to the memory budget."""
    real("target_hit_rate", target_hit_rate)
    whole("max_num_evict", max_num_evict, 0)
    note("target_hit_rate and max_num_evict have no effect: rows are evicted one at a time, by use")
    return HMemCacheConfig(whole("num_blocks", num_blocks))


@dataclass(frozen=True)
class Cache:
    ps_types: Sequence[TrainPSType_t]
    sparse_models: Sequence[str]
    local_paths: Sequence[str]
    hmem_cache_configs: Sequence[HMemCacheConfig]

    def blocks(self) -> list[int | None]:
        """For each table, or None if all of it is meant to be in memory."""
        configs = iter([*self.hmem_cache_configs] * len(self.ps_types))
        return [next(configs).num_blocks if e.name == "Cached" else None for e in self.ps_types]


def CreateETC(
    ps_types: Sequence[TrainPSType_t] = (),
    sparse_models: Sequence[PathLike] = (),
    local_paths: Sequence[PathLike] = (),
    hmem_cache_configs: Sequence[HMemCacheConfig] = (),
) -> Cache:
    """`sparse_models` are read when the model is compiled, and written when it is saved."""
    for each in ps_types:
        check_member("ps_types", each, TrainPSType_t)
    if len(ps_types) != len(sparse_models):
        raise ValueError(
            f"there are {len(ps_types)} ps_types for {len(sparse_models)} sparse_models"
        )
    cached = sum(each.name == "Cached" for each in ps_types)
    if cached and len(hmem_cache_configs) not in (1, cached):
        raise ValueError("hmem_cache_configs needs one entry, or one for each Cached table")
    return Cache(ps_types, as_paths(sparse_models), as_paths(local_paths), hmem_cache_configs)
