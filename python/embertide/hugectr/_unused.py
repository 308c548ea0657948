"""Arguments that only tune GPUs and their readers. One message lists those given."""

from collections.abc import Iterable
from typing import Any

from ._enums import Alignment_t

SOLVER = {"use_mixed_precision", "enable_tf32_compute", "scaler", "use_algorithm_search"}
SOLVER |= {"use_cuda_graph", "async_mlp_wgrad", "use_holistic_cuda_graph", "device_layout"}
SOLVER |= {"use_overlapped_pipeline", "all_reduce_algo", "grouped_all_reduce", "is_dlrm"}
SOLVER |= {"gen_loss_summary", "overlap_lr", "overlap_init_wgrad", "overlap_ar_a2a", "eval_overlap"}
SOLVER |= {"num_iterations_statistics", "perf_logging", "use_embedding_collection"}
SOLVER |= {f"{a}_{b}_iteration_overlap" for a in ("train", "eval") for b in ("intra", "inter")}
READER = {"num_workers", "cache_eval_data", "read_file_sequentially"}
EMBEDDING = {"hybrid_embedding_param"}
LAYER = {"dense_layer_switches", "compute_config"}


def take(options: dict[str, Any], names: Iterable[str]) -> list[str]:
    """Removes those of the names that are among the options, and returns them."""
    found = sorted(options.keys() & set(names))
    for name in found:
        del options[name]
    return found


def given_names(**arguments: object) -> list[str]:
    return [name for name, value in arguments.items() if value is not None]


def unused_by(owner: object) -> Iterable[str]:
    return getattr(owner, "_unused", ())


class _Tuning:
    def __init__(self, *arguments: object, **named: object) -> None:
        """It takes HugeCTR's arguments, which differ between its releases."""


class HybridEmbeddingParam(_Tuning):
    """How GPUs share frequent keys. It has no effect."""


class DenseLayerSwitchs(_Tuning):
    """How a GPU fuses a layer's backward pass. It has no effect."""


class DenseLayerComputeConfig(_Tuning):
    """How a GPU orders a layer's backward pass. It has no effect."""


class AsyncParam:
    """Only the last two arguments have an effect: they say what a RawAsync file holds.

    Both are on by default. In a call of the releases that lacked them, which had to give an
    `io_depth`, both are off.
    """

    def __init__(
        self,
        num_threads: int = 1,
        num_batches_per_thread: int = 1,
        max_num_requests_per_thread: int = 0,
        io_depth: int = 0,
        io_alignment: int = 0,
        shuffle: bool = False,
        aligned_type: Alignment_t = Alignment_t.Non,
        multi_hot_reader: bool | None = None,
        is_dense_float: bool | None = None,
        *,
        io_block_size: int = 0,
    ) -> None:
        self.multi_hot_reader = not io_depth if multi_hot_reader is None else multi_hot_reader
        self.is_dense_float = self.multi_hot_reader and is_dense_float is not False
        self._unused = ["AsyncParam's threads and queues", *["shuffle"] * bool(shuffle)]
        self._unused += ["aligned_type"] * (aligned_type != Alignment_t.Non)
