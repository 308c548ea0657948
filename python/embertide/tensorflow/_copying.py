"""Copies a Keras layer with all that it holds. Keras's own ways need a config of each part."""

import copy
import types
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf
from keras.src.models.functional import Functional

# Of what every layer has, the settings. The rest ties a layer to its graphs and its training.
_SETTINGS = (
    *("built", "autocast", "supports_jit", "activity_regularizer", "_trainable", "_input_spec"),
    *("_called", "_supports_masking", "_convert_input_args", "_allow_non_tensor_positional_args"),
    *("_build_shapes_dict", "_path", "_auto_config", "_call_context_args", "_call_has_context_arg"),
)
_OF_TRAINING = ("optimizer", "history", "_compile_config", "_eval_epoch_iterator")


class Copying:
    """Calling it copies a value. What was shared stays shared, and a model is left uncompiled."""

    def __init__(self) -> None:
        self._made: dict[int, Any] = {}

    def __call__(self, value: Any) -> Any:
        if id(value) in self._made:
            return self._made[id(value)]
        if isinstance(value, keras.Layer):
            return self._made.setdefault(id(value), self.layer(value))
        if isinstance(value, keras.Variable):
            return self._made.setdefault(id(value), self.variable(value))
        if isinstance(value, keras.random.SeedGenerator):
            made = type(value).from_config(value.get_config())
            made.state.assign(value.state)
            return self._made.setdefault(id(value), made)
        if isinstance(value, keras.Metric):
            return self._made.setdefault(id(value), type(value).from_config(value.get_config()))
        if isinstance(value, tf.Variable):
            return self._made.setdefault(id(value), copy.deepcopy(value))
        if isinstance(value, types.MethodType) and isinstance(value.__self__, keras.Layer):
            return types.MethodType(value.__func__, self(value.__self__))
        if isinstance(value, Mapping):
            return {key: self(each) for key, each in value.items()}
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return value._make(map(self, value))  # type: ignore[attr-defined]
        kind = next((each for each in (list, tuple, set) if isinstance(value, each)), None)
        return kind(map(self, value)) if kind else value

    def variable(self, old: Any) -> Any:
        named = ("dtype", "trainable", "name", "aggregation")
        autocast = vars(old)["_autocast"]
        new = keras.Variable(old.numpy(), autocast=autocast, **{n: getattr(old, n) for n in named})
        new.regularizer, new.constraint = old.regularizer, old.constraint
        vars(new)["_path"] = old.path
        return new

    def layer(self, old: Any) -> Any:
        if isinstance(old, keras.layers.InputLayer):
            return type(old).from_config(old.get_config())
        new = self._made[id(old)] = keras.Layer.__new__(type(old))
        self._begin(old, new)
        own, common = vars(old), {*vars(new), *_OF_TRAINING * isinstance(old, keras.Model)}
        vars(new).update({name: own[name] for name in own.keys() & _SETTINGS})
        vars(new)["_dtype_policy"] = old.dtype_policy
        # In the original's order, which is that of `weights`.
        for kind in ("trainable_variables", "non_trainable_variables", "layers"):
            for each in () if isinstance(old, Functional | keras.Sequential) else own[f"_{kind}"]:
                vars(new)["_tracker"].track(self(each))
        for name in (name for name in own if name not in common and not name.startswith("_self_")):
            setattr(new, name, self(own[name]))
        return new

    def _begin(self, old: Any, new: Any) -> None:
        """As Keras's own classes would, with a graph of the layers' copies."""
        if isinstance(old, keras.Sequential):
            keras.Sequential.__init__(new, self(vars(old)["_layers"]), name=old.name)
        elif isinstance(old, Functional):
            inputs = keras.tree.map_structure(self._input, old.input)
            outputs = old._run_through_graph(inputs, operation_fn=self)  # noqa: SLF001
            Functional.__init__(new, inputs, outputs, name=old.name)
        else:
            base = keras.Model if isinstance(old, keras.Model) else keras.Layer
            base.__init__(new, name=old.name)

    def _input(self, tensor: Any) -> Any:
        return self(tensor._keras_history.operation).output  # noqa: SLF001
