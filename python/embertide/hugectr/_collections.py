"""Embedding collections: tables, and lookups that pool one slot each from them."""

from collections.abc import Sequence

from .._base.arguments import one_of, text, whole
from .._base.face import Face, inner
from ._layers import LOOKUP, Entry, names_of
from ._optimizer import OptParams
from ._settings import refuse
from ._unused import given_names


class EmbeddingTableConfig(Face[Entry]):
    """Any table grows as it must. Its `max_vocabulary_size`, or -1, only scales its first rows."""

    def __init__(
        self,
        name: str,
        max_vocabulary_size: int,
        ev_size: int,
        opt_params_or_empty: OptParams | None = None,
        init_param_or_empty: None = None,
    ) -> None:
        refuse("EmbeddingTableConfig", given_names(init_param_or_empty=init_param_or_empty))
        self._inner = {
            "name": text("name", name),
            "max_vocabulary_size": whole("max_vocabulary_size", max_vocabulary_size, -1),
            "ev_size": whole("ev_size", ev_size, 1, 65536),
            **({"optimizer": opt_params_or_empty.to_json()} if opt_params_or_empty else {}),
        }


class EmbeddingCollectionConfig(Face[list[Entry]]):
    """HugeCTR's graph JSON has no entries for these, so they have ours."""

    def __init__(self, use_exclusive_keys: object = None, comm_strategy: object = None) -> None:
        self._inner = []
        self._unused = given_names(
            use_exclusive_keys=use_exclusive_keys, comm_strategy=comm_strategy
        )

    def embedding_lookup(
        self,
        table_config: EmbeddingTableConfig | Sequence[EmbeddingTableConfig],
        bottom_name: str | Sequence[str],
        top_name: str,
        combiner: str | Sequence[str],
    ) -> None:
        """One table gives (batch, 1, width). Lists give (batch, the sum of the widths)."""
        listed = isinstance(table_config, Sequence)
        tables = list(table_config) if isinstance(table_config, Sequence) else [table_config]
        bottoms, combiners = names_of(bottom_name), names_of(combiner)
        if not all(isinstance(each, EmbeddingTableConfig) for each in tables):
            raise TypeError(f"table_config takes EmbeddingTableConfig, not {table_config!r}")
        if not 0 < len(tables) == len(bottoms) == len(combiners):
            raise ValueError("a lookup needs tables, and as many bottom names and combiners")
        refuse("embedding_lookup", ["the combiner concat"] * ("concat" in combiners))
        for each in combiners:
            one_of("combiner", each, "sum", "mean", "average")
        pooled = [
            inner(table) | {"combiner": each.replace("average", "mean")}
            for table, each in zip(tables, combiners, strict=True)
        ]
        names = {"bottom": bottoms if listed else bottoms[0], "top": text("top_name", top_name)}
        self._inner.append({"type": LOOKUP, **names, "tables": pooled})

    def shard(
        self, shard_matrix: object, shard_strategy: object, compression_strategy: object = None
    ) -> None:
        """It has no effect: processes share every table, by its keys."""
        self._unused += ["shard_matrix", "shard_strategy"]
        self._unused += given_names(compression_strategy=compression_strategy)
