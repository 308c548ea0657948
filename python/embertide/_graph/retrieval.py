"""The graphs of the models that pick a user's next item among all."""

from .._base.face import inner
from .._data.events.description import Shape
from .._data.schema.schema import Schema
from .._tables.initializers import Normal
from .graph import Graph
from .tensor import Tensor

ROWS = Normal(std=0.02)


class Retrieval:
    """Each item of a history gives a query, from itself and those before it, for the next one."""

    def __init__(self, schema: Schema, dim: int) -> None:
        self._shape, self._dim = Shape.of(schema), dim
        self.graph = Graph(schema)
        self._history = self.graph.sequence(
            self._shape.history, dim, initializer=ROWS, name="history"
        )

    def two_tower(self, dropout: float) -> Tensor:
        """Means of the history that fade at three rates, beside the user's id and attributes."""
        g, dim = self.graph, self._dim
        history = g.dropout(
            g.layer_norm(self._history, name="history_norm"), dropout, name="history_dropout"
        )
        means = [
            g.running_mean(history, decay, name=f"mean{i}") for i, decay in enumerate((0.7, 0.97))
        ]
        own = g.embeddings([self._shape.columns.user.name], dim, initializer=ROWS, name="user_row")
        # The whole row is dropped, as it is for a user who is new.
        kept = g.dropout(
            g.affine(g.slice(history, 0, 1), 0, 0.5), 0.5 * bool(dropout), name="user_dropout"
        )
        parts = [history, *means, g.repeat(own, history) * kept, *self._user_attributes()]
        x = g.concat(parts, name="user_features")
        hidden = g.dropout(
            g.linear(x, 2 * dim, "relu", name="hidden"), dropout, name="hidden_dropout"
        )
        return g.linear(x, dim, name="direct") + g.linear(hidden, dim, name="deep")

    def sasrec(self, blocks: int, heads: int, dropout: float) -> Tensor:
        g, dim = self.graph, self._dim
        places = g.position(self._history, self._shape.length, name="places")
        x = self._history * dim**0.5 + g.linear(
            places, dim, bias=False, initializer=ROWS, name="position"
        )
        for attributes in self._user_attributes():
            x += attributes
        x = g.dropout(x, dropout, name="input_dropout")
        for name in (f"block{i}" for i in range(blocks)):
            normed = g.layer_norm(x, name=f"{name}_norm")
            query, key, value = [
                g.linear(normed, dim, bias=False, name=f"{name}_{each}")
                for each in ("query", "key", "value")
            ]
            mixed = g.sequence_attention(
                query, key, value, heads, causal=True, name=f"{name}_attention"
            )
            x += g.dropout(
                g.linear(mixed, dim, name=f"{name}_mixed"), dropout, name=f"{name}_dropout"
            )
            hidden = g.linear(
                g.layer_norm(x, name=f"{name}_second_norm"), dim, "relu", name=f"{name}_hidden"
            )
            x += g.dropout(
                g.linear(hidden, dim, name=f"{name}_out"), dropout, name=f"{name}_second_dropout"
            )
        return x

    def finish(self, queries: Tensor, temperature: float, negatives: int) -> Graph:
        """A score is the cosine of a query and an item, over the temperature."""
        g, parts = self.graph, inner(self.graph)
        items = g.embeddings(
            [self._shape.columns.item.name], self._dim, initializer=ROWS, name="item_row"
        )
        for attributes in self._attributes("item"):
            items += attributes
        items = g.normalize(items, name="item_vector")
        queries = g.affine(g.normalize(queries, name="direction"), 1 / temperature, name="query")
        parts.named = {"user": g.pool(queries, "last", name="user_vector"), "item": items}
        inputs = [queries, items, parts.add_targets("targets")]
        parts.output = parts.add_layer("batch_softmax", inputs, "loss", {"negatives": negatives})
        return g

    def _user_attributes(self) -> list[Tensor]:
        return [self.graph.repeat(each, self._history) for each in self._attributes("user")]

    def _attributes(self, side: str) -> list[Tensor]:
        """One vector, or none if the side has no attributes."""
        g, parts = self.graph, []
        if sparse := self._shape.attributes(side, "sparse"):
            parts.append(
                g.embeddings(sparse, self._dim, initializer=ROWS, name=f"{side}_attributes")
            )
        if dense := self._shape.attributes(side, "dense"):
            parts.append(g.dense(dense, name=f"{side}_numbers") * ROWS.std)
        if not parts:
            return []
        return [g.linear(g.concat(parts), self._dim, bias=False, name=f"{side}_described")]
