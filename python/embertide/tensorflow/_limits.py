"""Where a table cannot run, since its lookups call back into Python."""

from typing import Any

import tensorflow as tf


def check_no_strategy(model: Any = None) -> None:
    """Neither now, nor where the model was made."""
    now = tf.distribute.get_strategy()
    if tf.distribute.has_strategy() or getattr(model, "distribute_strategy", now) is not now:
        raise ValueError(
            "Embertide's tables do not run under a tf.distribute strategy; make and train the "
            "model outside its scope, and for several processes use embertide.parallel"
        )


def check_no_xla() -> None:
    if tf.__internal__.get_enclosing_xla_context() is not None:
        raise ValueError(
            "Embertide's tables cannot be compiled by XLA; leave out jit_compile=True, or give it "
            "only to a function that takes the rows. embertide.tensorflow.to_plain makes a copy of "
            "a trained model that XLA takes"
        )
