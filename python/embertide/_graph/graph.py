"""A network's inputs, layers and output."""

import functools
import json
import os
from collections.abc import Sequence
from typing import Any, Self

from .._base.arguments import PathLike, text, whole
from .._base.face import inner
from .._base.messages import printable
from .._base.output import replacing
from .._base.settled import Settled
from .._base.text_files import read_text
from .._base.versions import check_version
from .._data.schema.schema import Schema
from .._tables.initializers import Initializer
from .layers import Layers, Name
from .parts import ROW_INITIALIZER, Parts, chosen
from .tensor import Tensor
from .units import MARK, in_units

FORMAT = "embertide-graph"
VERSION = 1


class Graph(Layers, Settled):
    """A network over a schema's features. `embertide.Model(graph)` gives it weights and tables."""

    schema: Schema

    def __init__(self, schema: Schema) -> None:
        if not isinstance(schema, Schema):
            raise TypeError(f"a model is made from a Dataset's schema, not from {schema!r}")
        if not schema.labels:
            raise ValueError("a model needs a label; give the Dataset one")
        if not schema.dense and not schema.sparse:
            raise ValueError("the data has no feature columns, only the label and ignored ones")
        super().__init__(Parts(inner(schema), functools.partial(Tensor, self)))
        vars(self)["schema"] = schema

    @classmethod
    def _ways(cls) -> dict[str, str]:
        later = dict.fromkeys(
            ["optimizer", "table_optimizer", "tables", "lr", "learning_rate", "seed", "device"],
            "a graph is only structure, and embertide.Model(graph, ...) takes the settings",
        )
        ends = dict.fromkeys(["output", "outputs"], "call graph.output(x)")
        return super()._ways() | later | ends

    @property
    def output_width(self) -> int:
        """The values that the labels need: one each, or one for each class."""
        return self._inner.output_width

    def dense(self, features: Sequence[str] | None = None, *, name: Name = None) -> Tensor:
        """Dense features side by side. The default is all, in order of name."""
        return self._inner.add_dense(name, features)

    def embeddings(
        self,
        features: Sequence[str] | None = None,
        dim: int = 16,
        *,
        own_tables: str | None = None,
        initializer: Initializer = ROW_INITIALIZER,
        name: Name = None,
    ) -> Tensor:
        """Sparse features' pooled rows side by side. The default is all, in order of name.

        `dim` is for tables whose features give none. With `own_tables`, such as "wide", the rows
        come from further tables named `<table>.wide`, which all have this `dim`.
        """
        sparse, fields = self._inner.sparse, []
        for each in chosen("sparse", features, sparse):
            pool = sparse[each].get("pool", "sum" if "weights" in sparse[each] else "mean")
            table = self._inner.table_for(each, dim, own_tables, initializer)
            fields.append({"feature": each, "table": table, "pool": pool})
        return self._inner.add_bags(name, fields)

    def sequence(
        self,
        feature: str,
        dim: int = 16,
        *,
        table_of: str | None = None,
        weighted: bool = False,
        initializer: Initializer = ROW_INITIALIZER,
        name: Name = None,
    ) -> Tensor:
        """A ragged tensor with a row for each id of a feature, from its table or `table_of`'s.

        If `weighted`, each row is multiplied by its id's weight.
        """
        chosen("sparse", [feature, table_of or feature], self._inner.sparse)
        table = self._inner.table_for(table_of or feature, dim, None, initializer)
        return self._inner.add_sequence(name, feature, table, weighted)

    def output(self, x: Tensor, **named: Tensor) -> Self:
        """Ends the graph. `x` has each label's logit, number or classes' logits, side by side.

        A number is scaled to its label's units, unless an activation or a factor sets its range.
        `named` are further outputs, which `predict(output=name)` gives. Each must lead to `x`.
        """
        if not self._inner.owns(x):
            raise TypeError(f"the output must be a tensor of this graph, not {x!r}")
        if x.ragged or x.width != self.output_width:
            raise ValueError(
                f"the labels need an output of shape (batch, {self.output_width}), "
                f"but {x.name!r} gives {x.shape}"
            )
        for name, each in named.items():
            self._check_named(text("an output's name", name), each, x)
        x = x if x.name in self._inner.weights else self.concat([x])
        self._inner.output, self._inner.named = in_units(self._inner, x), named
        return self

    def _check_named(self, name: str, x: Tensor, trained: Tensor) -> None:
        if not self._inner.owns(x):
            raise TypeError(f"the output {name!r} must be a tensor of this graph, not {x!r}")
        if x.ragged:
            raise ValueError(
                f"the output {name!r} needs a row for each sample, but {x.name!r} gives {x.shape}; "
                "pool it"
            )
        if x.name not in self._inner.leading_to(trained):
            raise ValueError(
                f"the output {name!r} is {x.name!r}, which does not lead to {trained.name!r}, "
                "so the labels would not train it"
            )

    def summary(self) -> str:
        """A line for each input and layer that leads to the output, with its shape and weights."""
        stored, total = self._inner.stored(), 0
        rows = [("name", "type", "inputs", "shape", "weights")]
        for each in stored["inputs"] + stored["layers"]:
            name, kind, sources = each["name"], each["type"], ", ".join(each.get("inputs", []))
            x = self._inner.named[name] if kind == "output" else self[name]
            weights = 0 if kind == "output" else self._inner.weights.get(name, 0)
            rows.append((name, kind, sources, x.shape, f"{weights:,}" * bool(weights)))
            total += weights
        widths = [max(len(row[i]) for row in rows) for i in range(5)]
        lines = ["  ".join(map(str.ljust, map(printable, row), widths)).rstrip() for row in rows]
        return "\n".join([*lines, f"{total:,} weights, and {len(stored['tables'])} tables"])

    def save(self, path: PathLike) -> None:
        """Writes the structure as JSON, without weights. `--model` takes such a file."""
        stored = self._inner.stored()
        # Other data has other units.
        layers = stored["layers"]
        for place in reversed(range(len(layers) - len(self._inner.named))):
            if MARK not in layers[place]:
                break
            del layers[place]
        with replacing(os.fspath(path)) as draft, open(draft, "w", encoding="utf-8") as file:
            json.dump({"format": FORMAT, "version": VERSION, **stored}, file, indent=1)

    @classmethod
    def load(cls, path: PathLike, schema: Schema) -> Self:
        """Reads what `save` wrote, for data with the features that it names."""
        graph, data = cls(schema), read_text(path, errors="strict")
        try:
            stored = json.loads(data)
            if not isinstance(stored, dict) or stored.get("format") != FORMAT:
                raise ValueError("it is not a graph that Graph.save wrote")
            check_version("it", whole("version", stored["version"]), VERSION)
            last, named = inner(graph).add_stored(stored)
            return graph.output(last, **named)
        except KeyError as error:
            raise ValueError(f"{path}: it lacks or does not define {error}") from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"{path}: {error}") from None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases pickled the parts as the graph's own members."""
        if "_inner" not in state:
            Graph.__init__(self, state["schema"])
            for name in ("tables", "inputs", "layers", "tensors", "weights", "output"):
                setattr(self._inner, name, state.pop(f"_{name}"))
        vars(self).update(state)


def defined_graph(schema: Schema, definition: dict[str, Any]) -> Graph:
    """Of a model's definition, which is complete."""
    graph = Graph(schema)
    parts = inner(graph)
    parts.output, parts.named = parts.add_stored(definition)
    return graph
