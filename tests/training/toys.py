"""Small models and data that train in a blink."""

import keras
import numpy as np

from kerasmt import Callback, ReportConfig, Trainer, TrainerConfig


def settings(**values):
    quiet = {"jit_compile": False, "report": ReportConfig(console=False)}
    return TrainerConfig(**quiet | values)


def regression_batches(sizes, seed=0):
    random = np.random.default_rng(seed)
    inputs = [random.normal(size=(size, 4)).astype("float32") for size in sizes]
    return [(one, one.sum(axis=1, keepdims=True)) for one in inputs]


def network(*middle, outputs=1, **dense):
    keras.utils.set_random_seed(0)
    first = keras.layers.Dense(8, activation="tanh", **dense)
    return keras.Sequential([keras.Input((4,)), first, *middle, keras.layers.Dense(outputs)])


def toy_trainer(folder=None, *, loader=None, rate=0.01, callbacks=(), metrics=(), **values):
    """Has dropout, batch norm, accumulation and an average: all that resuming must get right."""
    return Trainer(
        network(keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)),
        keras.optimizers.AdamW(rate),
        "mse",
        loader or regression_batches([6] * 9),
        regression_batches([5], seed=1),
        checkpoint_dir=folder,
        config=settings(average_decay=0.9, **values),
        metrics=metrics,
        callbacks=callbacks,
        accumulate=2,
    )


def assert_same_weights(one, other, tolerance=0.0):
    for left, right in zip(one.get_weights(), other.get_weights(), strict=True):
        np.testing.assert_allclose(left, right, rtol=0, atol=tolerance)


class Recorder(Callback):
    def __init__(self):
        self.steps, self.logs, self.validations, self.saves, self.results = [], [], [], [], []

    def on_step(self, event):
        self.steps.append(event)

    def on_log(self, event):
        self.logs.append(event)

    def on_validation(self, event):
        self.validations.append(event)

    def on_checkpoint(self, event):
        self.saves.append(event)

    def on_end(self, result):
        self.results.append(result)


class At(Callback):
    """Does something after one step."""

    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step(self, event):
        if event.step == self.step:
            self.action()
