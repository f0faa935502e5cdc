"""The strategy and precision for the devices at hand."""

import tensorflow as tf

from kerasmt.config.run import RunConfig


def set_up_devices(config: RunConfig) -> tuple[tf.distribute.Strategy, str]:
    """A strategy, and the name of a Keras dtype policy."""
    policy = "float32" if config.precision in ("auto", "float32") else f"mixed_{config.precision}"
    return tf.distribute.get_strategy(), policy
