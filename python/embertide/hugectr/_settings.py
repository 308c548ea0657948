"""The solver, reader and cache of a HugeCTR script, and what each means here."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeVar, cast

from .._base.arguments import PathLike, positive, real, whole
from .._base.messages import Notes
from ._enums import (
    AllReduceAlgo,
    Check_t,
    DataReaderType_t,
    DeviceLayout,
    LrPolicy_t,
    MetricsType,
    TrainPSType_t,
)
from ._unused import AsyncParam, given_names, unused_by

_Function = TypeVar("_Function", bound=Callable[..., Any])

note = Notes()


def refuse(where: str, options: Iterable[str]) -> None:
    for name in options:
        raise NotImplementedError(f"embertide.hugectr does not support {name} in {where}")


def refuse_if_on(where: str, options: Mapping[str, object]) -> None:
    """An option that is switched off asks for nothing."""
    refuse(where, [name for name, value in options.items() if value])
    for name in options:
        note(f"{name} has no effect in {where}")


def others_to(
    check: Callable[[str, Mapping[str, object]], None],
) -> Callable[[_Function], _Function]:
    """Gives `check` the keywords that a function lacks, since HugeCTR may have them."""

    def decorate(function: _Function) -> _Function:
        known, where = inspect.signature(function).parameters, function.__qualname__.split(".")[0]

        @functools.wraps(function)
        def call(*places: Any, **keywords: Any) -> Any:
            check(where, {name: keywords.pop(name) for name in [*keywords] if name not in known})
            return function(*places, **keywords)

        return cast(_Function, call)

    return decorate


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
    model_name: str
    seed: int
    lr: float
    warmup_steps: int
    decay_start: int
    decay_steps: int
    decay_power: float
    end_lr: float
    max_eval_batches: int
    batchsize_eval: int
    batchsize: int
    vvgpu: Sequence[Sequence[int]]
    repeat_dataset: bool
    metrics_spec: Mapping[MetricsType, float]
    i64_input_key: bool
    drop_incomplete_batch: bool
    # An earlier release's pickle lacks these.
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


@others_to(refuse)
def CreateSolver(
    model_name: str = "",
    seed: int = 0,
    lr_policy: LrPolicy_t = LrPolicy_t.fixed,
    lr: float = 0.001,
    warmup_steps: int = 1,
    decay_start: int = 0,
    decay_steps: int = 1,
    decay_power: float = 2.0,
    end_lr: float = 0.0,
    max_eval_batches: int = 100,
    batchsize_eval: int = 2048,
    batchsize: int = 2048,
    vvgpu: Sequence[Sequence[int]] = ((0,),),
    repeat_dataset: bool = True,
    use_mixed_precision: bool | None = None,
    enable_tf32_compute: bool | None = None,
    scaler: float | None = None,
    metrics_spec: Mapping[MetricsType, float] = {MetricsType.AUC: 1.0},
    i64_input_key: bool = False,
    use_algorithm_search: bool | None = None,
    use_cuda_graph: bool | None = None,
    *,
    drop_incomplete_batch: bool = True,
    training_callbacks: Sequence[TrainingCallback] = (),
    device_layout: DeviceLayout | None = None,
    all_reduce_algo: AllReduceAlgo | None = None,
    num_iterations_statistics: int | None = None,
    async_mlp_wgrad: bool | None = None,
    gen_loss_summary: bool | None = None,
    overlap_lr: bool | None = None,
    overlap_init_wgrad: bool | None = None,
    overlap_ar_a2a: bool | None = None,
    eval_overlap: bool | None = None,
    train_intra_iteration_overlap: bool | None = None,
    train_inter_iteration_overlap: bool | None = None,
    eval_intra_iteration_overlap: bool | None = None,
    eval_inter_iteration_overlap: bool | None = None,
    use_holistic_cuda_graph: bool | None = None,
    use_overlapped_pipeline: bool | None = None,
    use_embedding_collection: bool | None = None,
    grouped_all_reduce: bool | None = None,
    is_dlrm: bool | None = None,
    perf_logging: bool | None = None,
) -> Solver:
    """The arguments whose default is None only tune HugeCTR's GPUs, and have no effect."""
    given: dict[str, Any] = locals() | {"metrics_spec": dict(metrics_spec)}
    check_member("lr_policy", given.pop("lr_policy"), LrPolicy_t)
    used = {e.name: given.pop(e.name) for e in dataclasses.fields(Solver) if e.name in given}
    return Solver(**used, _unused=given_names(**given))


class DataReaderParams:
    """A source is a file list, or for Raw and RawAsync a file. A Norm file shows its checksums.

    `cache_eval_data`, `read_file_sequentially` and `num_workers` have no effect.
    """

    @others_to(refuse)
    def __init__(
        self,
        data_reader_type: DataReaderType_t,
        source: PathLike | Sequence[PathLike],
        keyset: PathLike | Sequence[PathLike] = (),
        eval_source: PathLike = "",
        check_type: Check_t = Check_t.Non,
        cache_eval_data: int | None = None,
        num_samples: int = 0,
        eval_num_samples: int = 0,
        float_label_dense: bool = False,
        *,
        read_file_sequentially: bool | None = None,
        num_workers: int | None = None,
        slot_size_array: Sequence[int] = (),
        async_param: AsyncParam | None = None,
    ) -> None:
        check_member("data_reader_type", data_reader_type, DataReaderType_t)
        check_member("check_type", check_type, Check_t)
        self._unused = given_names(
            cache_eval_data=cache_eval_data,
            read_file_sequentially=read_file_sequentially,
            num_workers=num_workers,
        )
        self._unused += unused_by(async_param)
        self.data_reader_type, self.float_label_dense = data_reader_type, bool(float_label_dense)
        self.async_param = async_param if data_reader_type.name == "RawAsync" else None
        self.source, self.keyset = as_paths(source), as_paths(keyset)
        self.eval_source = os.fspath(eval_source)
        self.num_samples = whole("num_samples", num_samples, 0)
        self.eval_num_samples = whole("eval_num_samples", eval_num_samples, 0)
        if not data_reader_type.name.startswith("Raw"):
            self._unused += [n for n in ("num_samples", "eval_num_samples") if getattr(self, n)]
        self.slot_size_array = [whole("a slot size", each, 0) for each in slot_size_array]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The first release read only Parquet, so its pickles lack the other formats' settings."""
        vars(self).update(vars(DataReaderParams(DataReaderType_t.Parquet, ())) | state)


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
