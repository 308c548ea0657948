"""Arguments that only tune GPUs and their readers. One message lists those given."""

from collections.abc import Iterable

from ._enums import Alignment_t, CommunicationType, HybridEmbeddingType


def given_names(**arguments: object) -> list[str]:
    return [name for name, value in arguments.items() if value is not None]


def unused_by(owner: object) -> Iterable[str]:
    return getattr(owner, "_unused", ())


class HybridEmbeddingParam:
    """How GPUs share frequent keys. It has no effect.

    A call may leave out the two `precompute` switches, as most releases do.
    """

    def __init__(
        self,
        max_num_frequent_categories: int | None = None,
        max_num_infrequent_samples: int | None = None,
        p_dup_max: float | None = None,
        max_all_reduce_bandwidth: float | None = None,
        max_all_to_all_bandwidth: float | None = None,
        efficiency_bandwidth_ratio: float | None = None,
        use_train_precompute_indices: bool | CommunicationType | None = None,
        use_eval_precompute_indices: bool | HybridEmbeddingType | None = None,
        communication_type: CommunicationType | None = None,
        hybrid_embedding_type: HybridEmbeddingType | None = None,
    ) -> None:
        pass


class DenseLayerSwitchs:
    """How a GPU fuses a layer's backward pass. It has no effect."""

    def __init__(self, fuse_wb: bool = False) -> None:
        pass


class DenseLayerComputeConfig:
    """How a GPU orders a layer's backward pass. It has no effect."""

    def __init__(self, async_wgrad: bool = False, fuse_wb: bool = False) -> None:
        pass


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
