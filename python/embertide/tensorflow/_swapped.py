"""What `accelerate` turns a `keras.layers.Embedding` into."""

from typing import Any, NoReturn

import keras
import tensorflow as tf

from .._tables.table import Table
from ._layers import Embedding
from ._lookup import EXACT_BELOW, as_lists, values_of
from ._plain_rows import PlainRows
from ._variable import TableVariable


@keras.saving.register_keras_serializable("embertide")
class SwappedEmbedding(Embedding, keras.layers.Embedding):
    """It checks ids and masks zeros as the original did."""

    def __init__(
        self,
        table: Table,
        input_dim: int,
        mask_zero: bool,
        exact_adagrad: bool = False,
        **options: Any,
    ) -> None:
        with keras.name_scope(options["name"]):
            named = [] if isinstance(table, PlainRows) else [TableVariable.of(table, "embeddings")]
        options |= {"input_dim": input_dim, "output_dim": table.dim, "mask_zero": mask_zero}
        super().__init__(table, **options)
        for variable in named:
            self._adopt(variable, exact_adagrad)

    def _adopt(self, variable: TableVariable, exact_adagrad: bool) -> None:
        variable.exact_adagrad = exact_adagrad
        variable.input_dim = self._bound = self.input_dim
        variable.trainable = self.trainable

    def take_over(self, table: Table, exact_adagrad: bool) -> None:
        """Does what `__init__` would have, for a layer that Keras made as its own."""
        if self.built:
            self._untrack_variable(self.__dict__.pop("_embeddings"))
        self.__dict__.pop("build", None)
        # Keras reads these from `call` when a layer is made.
        like = vars(SwappedEmbedding(table, self.input_dim, self.mask_zero, name=self.name))
        self.__dict__.update({k: v for k, v in like.items() if k.startswith(("_call_", "call_"))})
        self._tracker.unlock()
        self._connect([table], [None], None)
        self._tracker.lock()
        self._adopt(self._field_variables[0], exact_adagrad)

    @property
    def embeddings(self) -> NoReturn:
        raise RuntimeError(
            f"layer {self.name!r} keeps its rows in a table, so it has no variable of embeddings; "
            "use its get_weights() and set_weights()"
        )

    def enable_lora(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"layer {self.name!r} has a table, which takes no LoRA")

    def quantize(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"layer {self.name!r} has a table, which cannot be quantized")

    def call(self, inputs: Any, training: bool | None = None) -> Any:  # type: ignore[override]
        inputs = as_lists(inputs)
        kind = values_of(inputs).dtype
        if kind.is_floating and self.input_dim > EXACT_BELOW.get(kind.name, 2**31):
            inputs = tf.floor(inputs)  # the lookup checks floats for rounding
        elif not kind.is_integer:
            inputs = tf.cast(inputs, tf.int32)
        return self._serve([inputs], [None], training)[0]

    def compute_output_spec(self, inputs: Any, training: object = None) -> Any:  # type: ignore[override]
        return self._spec(0, inputs)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return keras.ops.not_equal(inputs, 0) if self.mask_zero else None

    def get_config(self) -> dict[str, Any]:
        own = {"input_dim": self.input_dim, "mask_zero": self.mask_zero}
        if any(each.exact_adagrad for each in self._field_variables):
            own["exact_adagrad"] = True  # which an earlier release refuses
        return self._table_config() | own
