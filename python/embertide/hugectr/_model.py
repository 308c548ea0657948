"""HugeCTR's `Model`."""

import functools
import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import PathLike, whole
from .._base.face import inner
from .._base.messages import listed, printable
from .._base.output import replacing
from .._base.text_files import read_text
from .._data.reading.dataset import Dataset
from .._dist import group
from .._model.definition import TableOptions
from .._model.fit.plan import NO_LIMIT, Plan
from .._model.model import Model as NativeModel
from . import _sparse_files
from ._budget import budget_of, workspace
from ._collections import EmbeddingCollectionConfig
from ._dense_files import DenseWeights
from ._differences import differences
from ._enums import MetricsType
from ._keysets import keyset_chunks
from ._layers import (
    EMBEDDINGS,
    LOOKUP,
    DenseLayer,
    Entry,
    Input,
    SparseEmbedding,
    check_entry,
    labels_of,
)
from ._metrics import Scorer
from ._optimizer import OptParams
from ._settings import Cache, DataReaderParams, Solver, as_paths, note
from ._sources import Source, loss_weights_of, open_source, schema_of, sizes_of, slot_offsets
from ._translation import Translation
from ._unused import unused_by

Files: TypeAlias = Sequence[PathLike] | dict[str, PathLike]


class _Sources(NamedTuple):
    training: list[Source]
    keysets: list[str]  # one for each of those, or none
    held_out: Source | None


class Model:
    """It trains on the CPU, in one process or in those that a launcher has started.

    `native` is the `embertide.Model` that it becomes.
    """

    def __init__(
        self,
        solver: Solver,
        reader_params: DataReaderParams,
        opt_params: OptParams,
        etc_params: Cache | None = None,
    ) -> None:
        if engine := group.launcher():
            group.join(engine, None)
        self._solver, self._reader, self._optimizer = solver, reader_params, opt_params
        self._unused = {*unused_by(solver), *unused_by(reader_params)}
        self._cache = etc_params if etc_params and etc_params.sparse_models else None
        self._slot_sizes = reader_params.slot_size_array
        self._paths = reader_params.source, reader_params.keyset, reader_params.eval_source
        self._entries: list[Entry] = []
        self._native: NativeModel | None = None
        self._steps = 0
        nodes, processes = len(solver.vvgpu), group.world_size()
        where = "this machine's cores" if processes == 1 else f"the cores of {processes} processes"
        hint = f"; mpiexec -n {nodes} starts a process for each of its nodes"
        note(f"vvgpu names GPUs, but the model trains on {where}{hint * (nodes > processes == 1)}")

    def add(self, layer: Input | SparseEmbedding | EmbeddingCollectionConfig | DenseLayer) -> None:
        if isinstance(layer, EmbeddingCollectionConfig):
            self._entries = self._extended(inner(layer))
        elif isinstance(layer, Input | SparseEmbedding | DenseLayer):
            self._entries = self._extended([inner(layer)])
        else:
            raise TypeError(
                "add takes an Input, a SparseEmbedding, an EmbeddingCollectionConfig or a "
                f"DenseLayer, not {layer!r}"
            )
        self._unused.update(unused_by(layer))

    def _extended(self, entries: Sequence[Entry]) -> list[Entry]:
        """The model's entries, and then these. An embedding gets its optimizer if it has none."""
        if self._native:
            raise RuntimeError("a compiled model takes no more layers")
        whole_list = [*self._entries, *entries]
        if [i for i, each in enumerate(whole_list) if each["type"] == "Data"] != [0]:
            raise ValueError("a model has one Input, which comes first")
        sizes_of(whole_list[0])
        default = {"optimizer": self._optimizer.to_json()}
        return [default | e if e["type"] in (LOOKUP, *EMBEDDINGS) else e for e in whole_list]

    def construct_from_json(
        self, graph_config_file: PathLike, include_dense_network: bool = True
    ) -> None:
        """A file that is refused leaves the model as it was."""
        path = os.fspath(graph_config_file)
        try:
            entries = json.loads(read_text(path))["layers"]
            if not include_dense_network:
                entries = [e for e in entries if e["type"] in ("Data", LOOKUP, *EMBEDDINGS)]
            for each in entries:
                check_entry(each)
            extended = self._extended(entries)
            if include_dense_network:
                self._translate(extended)
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            cause = f"it lacks or misnames {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path}: {cause}") from None
        self._entries = extended

    def _input(self) -> Entry:
        if not self._entries:
            raise ValueError("the model has no Input")
        return self._entries[0]

    def _translate(
        self, entries: Sequence[Entry] = (), source: Source | None = None
    ) -> Translation:
        """Of the model's own entries, unless others are given."""
        entries = entries or [self._input(), *self._entries[1:]]
        offsets = slot_offsets(entries, self._reader)
        return Translation(entries, schema_of(entries[0], source, offsets))

    def graph_to_json(self, graph_config_file: PathLike) -> None:
        translation = self._translate()
        data, *layers = json.loads(json.dumps(translation.entries))
        localized = set()
        for each in (each for each in layers if each["type"] in EMBEDDINGS):
            embedding = translation.embeddings[each["top"]]
            localized |= {each["bottom"]} if embedding.localized else set()
            capacity = workspace(self._solver, embedding) // embedding.row_bytes
            each["sparse_embedding_hparam"].setdefault("max_vocabulary_size_global", capacity)
        for each in data["sparse"]:
            each["type"] = "LocalizedSlot" if each["top"] in localized else "DistributedSlot"
        named = {"model_name": self._solver.model_name} if self._solver.model_name else {}

        def write() -> None:
            with replacing(os.fspath(graph_config_file)) as draft, open(draft, "w") as file:
                json.dump({"layers": [data, *layers], **named}, file, indent=2)

        group.by_leader(group.current(), write)

    def summary(self) -> None:
        _show(self._translate().summary(sum(self._slot_sizes)))

    def _weigh(self, names: Sequence[str], weights: Sequence[float]) -> None:
        data = self._input()
        known = dict(zip(labels_of(data), loss_weights_of(data), strict=True))
        if len(names) != len(weights) or not known.keys() >= set(names):
            raise ValueError(f"compile takes as many loss_weights as loss_names, of {[*known]}")
        known.update(zip(names, weights, strict=True))
        self._entries[0] = data | {"label": data["label"] | {"weights": [*known.values()]}}

    def compile(self, loss_names: Sequence[str] = (), loss_weights: Sequence[float] = ()) -> None:
        """`loss_names` are those of labels."""
        if self._native:
            raise RuntimeError("the model is compiled already")
        if loss_names or loss_weights:
            self._weigh(loss_names, loss_weights)
        sources = self._open(*self._paths)
        translation = self._translate(source=sources.training[0])
        step = self._solver.lr, self._solver.batchsize
        embeddings, network = list(translation.embeddings.values()), translation.network
        if self._cache and len(self._cache.sparse_models) != len(embeddings):
            raise ValueError(
                f"the model has {len(embeddings)} embeddings, so sparse_models needs as many"
            )
        budget = budget_of(self._solver, self._cache, embeddings, sizes_of(self._input())[2])
        native = NativeModel(
            translation.graph,
            optimizer=self._optimizer.native(*step),
            tables={
                name: TableOptions(optimizer=each.optimizer.native(*step))
                for each in embeddings
                for name in each.tables
            },
            memory=budget,
            path=next(iter(self._cache.local_paths), None) if self._cache else None,
            seed=self._solver.seed,
        )
        units = self._optimizer.state_units(*step)
        self._dense = DenseWeights(inner(native).core, network.parameters, units)
        self._scorer = Scorer(native, self._solver, [name for _, name in network.norms])
        self._dense.initialise(self._solver.seed)
        self._sparse = [
            _sparse_files.SparseModel(
                [native.store[name] for name in each.tables],
                each.localized,
                each.optimizer.state_files,
                each.optimizer.state_units(*step),
            )
            for each in embeddings
        ]
        folders = self._cache.sparse_models if self._cache else []
        for folder in folders:
            _sparse_files.check_replaceable(folder)
        self._load_sparse({i: f for i, f in enumerate(folders) if _sparse_files.holds_rows(f)})
        self._native, self._embeddings, self._sources = native, embeddings, sources
        self._tell_differences()
        if loose := translation.loose_ends:
            note(f"no loss depends on {listed(loose)}; check the layers' bottom_names")

    def _tell_differences(self) -> None:
        budget = _core.size_text(self.native.store.stats()["budget"])
        note(
            f"workspace and cache sizes become one memory budget of {budget}; other rows go to disk"
        )
        if self._unused:
            names = ", ".join(sorted(self._unused, key=str.lower))
            note(f"these only tune HugeCTR's GPUs and readers, and have no effect: {names}")
        tables, weights = [e.optimizer for e in self._embeddings], loss_weights_of(self._input())
        for each in differences(self._solver, self._optimizer, tables, self._entries, weights):
            note(each)

    def _require_compiled(self) -> NativeModel:
        if self._native is None:
            raise RuntimeError("the model is not compiled; call compile() first")
        return self._native

    @property
    def native(self) -> NativeModel:
        return self._require_compiled()

    def _open(self, sources: list[str], keysets: list[str], held_out: str) -> _Sources:
        if not sources or len(keysets) not in (0, len(sources)):
            raise ValueError(f"there are {len(sources)} sources and {len(keysets)} keysets")
        opened = [self._source(each, self._reader.num_samples) for each in sources]
        held = self._source(held_out, self._reader.eval_num_samples) if held_out else None
        for path in keysets:
            self._first_keys(path)
            note("a keyset is only a hint: any row is fetched when a batch needs it")
        return _Sources(opened, keysets, held)

    def _source(self, path: str, samples: int = 0) -> Source:
        return open_source(path, self._reader, self._input(), self._solver.i64_input_key, samples)

    def _first_keys(self, keyset: str) -> NDArray[np.int64]:
        chunks = keyset_chunks(keyset, self._solver.i64_input_key, sum(self._slot_sizes))
        return next(chunks)

    def set_source(
        self,
        source: PathLike | Sequence[PathLike],
        keyset: PathLike | Sequence[PathLike] = (),
        eval_source: PathLike | None = None,
    ) -> None:
        """With two arguments and no cache, the second is `eval_source`, as in HugeCTR."""
        if eval_source is None and not self._cache and isinstance(keyset, str | os.PathLike):
            eval_source = os.fspath(keyset)
            keyset = ()
        paths = as_paths(source), as_paths(keyset), os.fspath(eval_source or self._paths[2])
        if self._entries:
            self._sources = self._open(*paths)
        self._paths = paths

    def fit(
        self,
        num_epochs: int = 0,
        max_iter: int = 2000,
        display: int = 200,
        eval_interval: int = 1000,
        snapshot: int = 10000,
        snapshot_prefix: str = "",
    ) -> None:
        """By epochs if the solver has `repeat_dataset=False`, and otherwise by iterations."""
        solver, native = self._solver, self.native
        if (whole("num_epochs", num_epochs, 0) > 0) == bool(solver.repeat_dataset):
            raise ValueError("num_epochs goes with repeat_dataset=False, and max_iter with True")
        periods = [whole("an interval", each, 0) for each in (display, eval_interval, snapshot)]
        first, stopped = self._steps, False
        last = first + whole("max_iter", max_iter) if solver.repeat_dataset else NO_LIMIT

        def after_step(record: dict[str, Any]) -> bool:
            nonlocal stopped
            if record["event"] == "train":
                self._steps += 1
                done = self._steps - first
                due = [period > 0 and done % period == 0 for period in periods]
                stopped = self._after_step(done, record, due, snapshot_prefix)
            return stopped

        sources, keysets, _ = self._sources
        for each in solver.training_callbacks:
            each.on_training_start()
        for number in range(num_epochs * len(sources) or NO_LIMIT):
            if stopped or self._steps >= last:
                break
            epoch, place = divmod(number, len(sources))
            if num_epochs:
                _show(f"Epoch {epoch}, source file: {sources[place].path}")
            if keysets:
                keys = self._first_keys(keysets[place])
                native.store.prefetch(
                    {e.tables[0]: keys for e in self._embeddings if not e.localized}
                )
            data = self._training_rows(sources[place])
            plan = Plan(max_steps=last - self._steps, callbacks=[after_step], log_every=1)
            plan.schedule = solver.schedule() | {"first_step": self._steps}
            inner(native).fit(data, None, plan)
        for each in solver.training_callbacks:
            each.on_training_end(self._steps - first - 1)

    def _training_rows(self, source: Source) -> Dataset:
        size = self._solver.batchsize
        drop = self._solver.drop_incomplete_batch and not self._solver.repeat_dataset
        if drop and not source.has_rows(size):
            note(f"{source.path} has less than a batch of {size:,} rows, so that is not dropped")
            drop = False
        return source.dataset(self.native.schema, size, None, drop_remainder=drop)

    def _after_step(self, done: int, record: dict[str, Any], due: list[bool], prefix: str) -> bool:
        """Whether the solver's AUC has been reached, or a callback ends the training."""
        display, evaluate, snapshot = due
        if display:
            lr = self._solver.lr * record["rate"]
            _show(f"Iter: {done} Loss: {record['loss']:.6f} lr: {lr:.6g}")
        if snapshot:
            self.save_params_to_files(prefix, done)
        if not (evaluate and self._sources.held_out and self._solver.max_eval_batches):
            return False
        for each in self._solver.training_callbacks:
            each.on_eval_start(done - 1)
        found = dict(self.get_eval_metrics())
        ended = [
            each.on_eval_end(done - 1, dict(found)) for each in self._solver.training_callbacks
        ]
        _show("\n".join(f"Evaluation, {name}: {value:.6f}" for name, value in found.items()))
        if reached := found.get("AUC", 0) > self._solver.metrics_spec.get(MetricsType.AUC, 1):
            _show(f"Hit target accuracy AUC at {done} iterations")
        return reached or any(ended)

    def get_eval_metrics(self) -> list[tuple[str, float]]:
        """Those of `metrics_spec`, on the first `max_eval_batches` of the evaluation data."""
        self._require_compiled()
        if (source := self._sources.held_out) is None:
            raise ValueError("the model has no eval_source")
        return self._scorer.metrics(source)

    def predict(self, source: PathLike) -> NDArray[np.float32]:
        """The score of each row of a source like the reader's, with a column for each label."""
        self._require_compiled()
        return self._scorer.scores(self._source(os.fspath(source)))

    def save_params_to_files(self, prefix: PathLike, iter: int = 0) -> None:
        """With a cache, its `sparse_models` are updated. Each also holds its optimizer state."""
        job = inner(self.native).group
        stem, end = os.fspath(prefix), f"{whole('iter', iter, 0)}.model"
        named = [f"{stem}{i}_sparse_{end}" for i in range(len(self._sparse))]
        folders = self._cache.sparse_models if self._cache else named
        for folder in folders:
            group.by_leader(job, functools.partial(_sparse_files.check_replaceable, folder))
        for i, (model, folder) in enumerate(zip(self._sparse, folders, strict=True)):
            model.save(folder, None if self._cache else f"{stem}{i}_opt_sparse_{end}")
        group.by_leader(job, lambda: self._dense.save(f"{stem}_dense_{end}"))
        group.by_leader(job, lambda: self._dense.save(f"{stem}_opt_dense_{end}", True))

    def load_dense_weights(self, dense_model_file: PathLike) -> None:
        self._require_compiled()
        self._dense.load(os.fspath(dense_model_file))

    def load_dense_optimizer_states(self, dense_opt_states_file: PathLike) -> None:
        self._require_compiled()
        self._dense.load(os.fspath(dense_opt_states_file), True)

    def _by_embedding(self, given: Files) -> dict[int, str]:
        self._require_compiled()
        names = [each.name for each in self._embeddings]
        if not isinstance(given, dict):
            if len(paths := as_paths(given)) != len(names):
                raise ValueError(
                    f"there are {len(paths)} sparse models for {len(names)} embeddings"
                )
            given = dict(zip(names, paths, strict=True))
        for name in given.keys() - names:
            raise ValueError(f"the model has no embedding {name!r}")
        return {names.index(name): os.fspath(path) for name, path in given.items()}

    def load_sparse_weights(self, sparse_embedding_files: Files) -> None:
        """A folder for each embedding, or for some by name. Optimizer state in one is taken too."""
        given = sparse_embedding_files
        if not isinstance(given, dict):
            # A pattern for the folders, such as *_sparse_0.model, matches the files of state too.
            given = [p for p in as_paths(given) if not ("_opt_sparse_" in p and os.path.isfile(p))]
        self._load_sparse(self._by_embedding(given))

    def _load_sparse(self, folders: dict[int, str]) -> None:
        for i, folder in folders.items():
            self._sparse[i].check(folder)
        for i, folder in folders.items():
            self._sparse[i].load(folder)

    def load_sparse_optimizer_states(self, sparse_opt_states_files: Files) -> None:
        """They have no keys, and go with those that `load_sparse_weights` has last loaded."""
        files = self._by_embedding(sparse_opt_states_files)
        for i, path in files.items():
            self._sparse[i].check_state(path)
        for i, path in files.items():
            self._sparse[i].load_state(path)


def _show(text: str) -> None:
    if group.rank() == 0:
        print("\n".join(map(printable, text.split("\n"))), flush=True)
