"""HugeCTR's `Model`."""

import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import PathLike, whole
from .._base.face import inner
from .._base.messages import printable
from .._base.output import replacing
from .._base.text_files import read_text
from .._dist.group import launcher
from .._model.definition import TableOptions
from .._model.fit.training import NO_LIMIT, Plan
from .._model.model import Model as NativeModel
from . import _sparse_files
from ._dense_files import DenseWeights
from ._enums import MetricsType
from ._keysets import keyset_chunks
from ._layers import EMBEDDINGS, DenseLayer, Entry, Input, SparseEmbedding, check_entry
from ._optimizer import OptParams
from ._settings import Cache, DataReaderParams, Solver, as_paths, note, refuse
from ._sources import Source, schema_of, sizes_of
from ._translation import Embedding, Translation

LEAST_BUDGET = 256 << 20


class Model:
    """It trains on the CPU, in one process. `native` is the `embertide.Model` that it becomes."""

    def __init__(
        self,
        solver: Solver,
        reader_params: DataReaderParams,
        opt_params: OptParams,
        etc_params: Cache | None = None,
    ) -> None:
        refuse("Model", ["several processes"] * bool(launcher()))
        self._solver, self._optimizer = solver, opt_params
        self._cache = etc_params if etc_params and etc_params.sparse_models else None
        self._slot_sizes = reader_params.slot_size_array
        self._paths = reader_params.source, reader_params.keyset, reader_params.eval_source
        self._entries: list[Entry] = []
        self._native: NativeModel | None = None
        self._steps = 0
        note("vvgpu names GPUs, but the model trains on this machine's cores")

    def add(self, layer: Input | SparseEmbedding | DenseLayer) -> None:
        if not isinstance(layer, Input | SparseEmbedding | DenseLayer):
            raise TypeError(f"add takes an Input, a SparseEmbedding or a DenseLayer, not {layer!r}")
        self._extend([inner(layer)])

    def _extend(self, entries: Sequence[Entry]) -> None:
        if self._native:
            raise RuntimeError("a compiled model takes no more layers")
        whole_list = [*self._entries, *entries]
        if [i for i, each in enumerate(whole_list) if each["type"] == "Data"] != [0]:
            raise ValueError("a model has one Input, which comes first")
        sizes_of(whole_list[0])
        default = {"optimizer": self._optimizer.to_json()}
        self._entries += [default | e if e["type"] in EMBEDDINGS else e for e in entries]

    def construct_from_json(
        self, graph_config_file: PathLike, include_dense_network: bool = True
    ) -> None:
        path, before = os.fspath(graph_config_file), list(self._entries)
        try:
            entries = json.loads(read_text(path))["layers"]
            if not include_dense_network:
                entries = [each for each in entries if each["type"] in ("Data", *EMBEDDINGS)]
            for each in entries:
                check_entry(each)
            self._extend(entries)
            if include_dense_network:
                self._translate(None)
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            self._entries = before
            cause = f"it lacks or misnames {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path}: {cause}") from None

    def _translate(self, source: Source | None) -> Translation:
        if not self._entries:
            raise ValueError("the model has no Input")
        return Translation(self._entries, schema_of(self._entries[0], source, self._slot_sizes))

    def graph_to_json(self, graph_config_file: PathLike) -> None:
        translation = self._translate(None)
        data, *layers = json.loads(json.dumps(translation.entries))
        localized = {each.entry["bottom"] for each in translation.embeddings if each.localized}
        for each in data["sparse"]:
            each["type"] = "LocalizedSlot" if each["top"] in localized else "DistributedSlot"
        sparse = [each for each in layers if each["type"] in EMBEDDINGS]
        for each, embedding in zip(sparse, translation.embeddings, strict=True):
            capacity = self._workspace(embedding) // embedding.row_bytes
            each["sparse_embedding_hparam"].setdefault("max_vocabulary_size_global", capacity)
        named = {"model_name": self._solver.model_name} if self._solver.model_name else {}
        with replacing(os.fspath(graph_config_file)) as draft, open(draft, "w") as file:
            json.dump({"layers": [data, *layers], **named}, file, indent=2)

    def summary(self) -> None:
        _show(self._translate(None).summary(sum(self._slot_sizes)))

    def _workspace(self, embedding: Embedding) -> int:
        megabytes = embedding.entry["sparse_embedding_hparam"].get(
            "workspace_size_per_gpu_in_mb", 0
        )
        return int(megabytes * sum(map(len, self._solver.vvgpu))) << 20

    def _budget(self, embeddings: Sequence[Embedding]) -> int | None:
        """None leaves it to the store, which takes what the machine can spare."""
        blocks = self._cache.blocks() if self._cache else [0] * len(embeddings)
        budget, batch = 0, max(self._solver.batchsize, self._solver.batchsize_eval)
        least = LEAST_BUDGET
        for embedding, count in zip(embeddings, blocks, strict=True):
            if count is None or not self._workspace(embedding):
                return None
            budget += self._workspace(embedding) * (1 + count)
            least += 4 * batch * sizes_of(self._entries[0])[2] * (embedding.row_bytes + 128)
        budget = max(budget, least)
        return budget if budget < _core.usable_memory() // 2 else None

    def compile(self) -> None:
        if self._native:
            raise RuntimeError("the model is compiled already")
        sources = self._open(*self._paths)
        translation, lr = self._translate(sources[0][0]), self._solver.lr
        embeddings = translation.embeddings
        if self._cache and len(self._cache.sparse_models) != len(embeddings):
            raise ValueError(
                f"the model has {len(embeddings)} embeddings, so sparse_models needs as many"
            )
        budget = self._budget(embeddings)
        native = NativeModel(
            translation.graph,
            optimizer=self._optimizer.native(lr),
            tables={
                name: TableOptions(optimizer=each.optimizer.native(lr))
                for each in embeddings
                for name in each.tables
            },
            memory=budget,
            path=next(iter(self._cache.local_paths), None) if self._cache else None,
            seed=self._solver.seed,
        )
        self._dense = DenseWeights(inner(native).core, translation.trained)
        self._dense.initialise(self._solver.seed)
        self._sparse = [
            _sparse_files.SparseModel(
                [native.store[name] for name in each.tables],
                each.localized,
                each.optimizer.state_files,
                each.optimizer.state_unit(lr),
            )
            for each in embeddings
        ]
        folders = self._cache.sparse_models if self._cache else []
        for folder in folders:
            _sparse_files.check_replaceable(folder)
        self._load_sparse({i: f for i, f in enumerate(folders) if _sparse_files.holds_rows(f)})
        self._native, self._embeddings, self._sources = native, embeddings, sources
        self._tell_differences()

    def _tell_differences(self) -> None:
        budget = _core.size_text(self.native.store.stats()["budget"])
        note(
            f"workspace and cache sizes become one memory budget of {budget}; other rows go to disk"
        )
        optimizers = [each.optimizer for each in self._embeddings]
        for each in optimizers:
            moves_all = each.optimizer_type.name == "Adam" or each.has_momentum
            if moves_all and each.update_type.name != "Local":
                kind = f"{each.update_type.name} {each.optimizer_type.name}"
                note(f"{kind} becomes lazy, as Local is: only the rows in a batch move")
        if any(each.starts_above_zero for each in (self._optimizer, *optimizers)):
            note(
                "AdaGrad's accumulator starts at initial_accu_value, where HugeCTR's starts at "
                "about 0 for any usual value; pass 0 for HugeCTR's numbers"
            )
        scheduled = self._solver.warmup_steps > 1 or self._solver.decay_start
        if scheduled and any(each.has_momentum for each in (self._optimizer, *optimizers)):
            note("a change of the learning rate applies to the whole momentum at once")

    @property
    def native(self) -> NativeModel:
        if self._native is None:
            raise RuntimeError("the model is not compiled; call compile() first")
        return self._native

    def _open(
        self, sources: list[str], keysets: list[str], held_out: str
    ) -> tuple[list[Source], list[str], Source | None]:
        if not sources or len(keysets) not in (0, len(sources)):
            raise ValueError(f"there are {len(sources)} sources and {len(keysets)} keysets")
        opened = [Source(each) for each in [*sources, *[held_out] * bool(held_out)]]
        for each in opened if self._entries else ():
            each.check(self._entries[0])
        for path in keysets:
            self._first_keys(path)
            note("a keyset is only a hint: any row is fetched when a batch needs it")
        return opened[: len(sources)], keysets, opened[-1] if held_out else None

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
        self._sources, self._paths = self._open(*paths), paths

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
        for number in range(num_epochs * len(sources) or NO_LIMIT):
            if stopped or self._steps >= last:
                return
            epoch, place = divmod(number, len(sources))
            if num_epochs:
                _show(f"Epoch {epoch}, source file: {sources[place].path}")
            if keysets:
                keys = self._first_keys(keysets[place])
                native.store.prefetch(
                    {e.tables[0]: keys for e in self._embeddings if not e.localized}
                )
            drop = solver.drop_incomplete_batch and not solver.repeat_dataset
            data = sources[place].dataset(
                native.schema, solver.batchsize, None, drop_remainder=drop
            )
            plan = Plan(max_steps=last - self._steps, callbacks=[after_step], log_every=1)
            plan.schedule = solver.schedule() | {"first_step": self._steps}
            inner(native).fit(data, None, plan)

    def _after_step(self, done: int, record: dict[str, Any], due: list[bool], prefix: str) -> bool:
        """Whether the solver's AUC has been reached."""
        display, evaluate, snapshot = due
        if display:
            lr = self._solver.lr * record["rate"]
            _show(f"Iter: {done} Loss: {record['loss']:.6f} lr: {lr:.6g}")
        if snapshot:
            self.save_params_to_files(prefix, done)
        if not (evaluate and self._sources[2] and self._solver.max_eval_batches):
            return False
        found = dict(self.get_eval_metrics())
        _show("\n".join(f"Evaluation, {name}: {value:.6f}" for name, value in found.items()))
        if reached := found.get("AUC", 0) > self._solver.metrics_spec.get(MetricsType.AUC, 1):
            _show(f"Hit target accuracy AUC at {done} iterations")
        return reached

    def get_eval_metrics(self) -> list[tuple[str, float]]:
        """Those of `metrics_spec`, on the first `max_eval_batches` of the evaluation data."""
        native, solver, source = self.native, self._solver, self._sources[2]
        if source is None:
            raise ValueError("the model has no eval_source")
        rows = solver.max_eval_batches * solver.batchsize_eval
        scores = native.evaluate(source.dataset(native.schema, solver.batchsize_eval, rows))
        names = {"AUC": "auc", "AverageLoss": "logloss"}
        return [(each.name, scores[names[each.name]]) for each in solver.metrics_spec]

    def predict(self, source: PathLike) -> NDArray[np.float32]:
        """The score of each row of a file list."""
        native, opened = self.native, Source(os.fspath(source))
        opened.check(self._entries[0])
        return native.predict(opened.dataset(native.schema, self._solver.batchsize_eval, None))

    def save_params_to_files(self, prefix: PathLike, iter: int = 0) -> None:
        """With a cache, its `sparse_models` are updated. Each also holds its optimizer state."""
        _, stem, end = self.native, os.fspath(prefix), f"{whole('iter', iter, 0)}.model"
        named = [f"{stem}{i}_sparse_{end}" for i in range(len(self._sparse))]
        folders = self._cache.sparse_models if self._cache else named
        for folder in folders:
            _sparse_files.check_replaceable(folder)
        for model, folder in zip(self._sparse, folders, strict=True):
            model.save(folder)
        self._dense.save(f"{stem}_dense_{end}")
        unit = self._optimizer.state_unit(self._solver.lr)
        self._dense.save(f"{stem}_opt_dense_{end}", True, unit)

    def load_dense_weights(self, dense_model_file: PathLike) -> None:
        _ = self.native
        self._dense.load(os.fspath(dense_model_file))

    def load_dense_optimizer_states(self, dense_opt_states_file: PathLike) -> None:
        _, unit = self.native, self._optimizer.state_unit(self._solver.lr)
        self._dense.load(os.fspath(dense_opt_states_file), True, unit)

    def load_sparse_weights(
        self, sparse_embedding_files: Sequence[PathLike] | dict[str, PathLike]
    ) -> None:
        """A folder for each embedding, or for some by name. Optimizer state in one is taken too."""
        _, names = self.native, [each.entry["top"] for each in self._embeddings]
        given = sparse_embedding_files
        if not isinstance(given, dict):
            if len(paths := as_paths(given)) != len(names):
                raise ValueError(
                    f"there are {len(paths)} sparse models for {len(names)} embeddings"
                )
            given = dict(zip(names, paths, strict=True))
        for name in given.keys() - names:
            raise ValueError(f"the model has no embedding {name!r}")
        self._load_sparse({names.index(name): os.fspath(path) for name, path in given.items()})

    def _load_sparse(self, folders: dict[int, str]) -> None:
        for i, folder in folders.items():
            self._sparse[i].check(folder)
        for i, folder in folders.items():
            self._sparse[i].load(folder)

    def load_sparse_optimizer_states(self, sparse_opt_states_files: object) -> None:
        raise NotImplementedError(
            "embertide.hugectr does not support load_sparse_optimizer_states, whose files have no "
            "keys; load_sparse_weights takes the state that is in a sparse model's folder"
        )


def _show(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), flush=True)
