"""The runs that one device, two devices and two workers must agree on."""

import keras
import numpy as np
import tensorflow as tf

from kerasmt import ReduceOnPlateau, Trainer
from kerasmt.models.weights import read_tensors
from kerasmt.runs.folder import RunFolder
from tests.training.toys import network, regression_batches, settings

STEPS = 9


def translate(recipe, folder, callbacks=(), **changes):
    """The trainer of a translation run in `folder`."""
    places = {"checkpoint_dir": folder / "checkpoints", "log_dir": folder / "logs"}
    return Trainer.from_config(recipe, callbacks=callbacks, **places | changes)


def stored(folder, step=STEPS):
    """A checkpoint's state, and its tensors by group and name."""
    run = RunFolder(folder / "checkpoints" / "run")
    groups = read_tensors(run, step, ("weights", "average", "optimizer"))
    tensors = {(group, key): one for group in groups for key, one in groups[group].items()}
    return run.read_state(step), tensors


def assert_same_run(one, other, tolerance):
    (state, tensors), (other_state, other_tensors) = stored(one), stored(other)
    assert {group for group, _ in tensors} == {"weights", "average", "optimizer"}
    assert tensors.keys() == other_tensors.keys()
    for key, tensor in tensors.items():
        np.testing.assert_allclose(tensor, other_tensors[key], 0, tolerance, err_msg=str(key))
    assert state["epoch"] > 0
    assert (state["epoch"], state["position"]) == (other_state["epoch"], other_state["position"])
    assert state["totals"]["target_tokens"] == other_state["totals"]["target_tokens"]
    losses = [[one["loss"] for one in each["validations"]] for each in (state, other_state)]
    np.testing.assert_allclose(*losses, rtol=1e-5)


def regress(strategy=None, *, batch_norm=False, sizes=(7, 1, 4), callbacks=(), **values):
    """A user's own model, on batches that two replicas cannot halve, with Keras's own clipping."""
    folder, criterion = values.pop("folder", None), values.pop("criterion", "mse")
    with (strategy or tf.distribute.get_strategy()).scope():
        model = network(*[keras.layers.BatchNormalization(momentum=0.5)] * batch_norm)
        rate = ReduceOnPlateau(0.05, patience=1)
        optimizer = keras.optimizers.SGD(rate, 0.9, weight_decay=0.1, global_clipnorm=2.0)
        metrics = [keras.metrics.MeanAbsoluteError()]
    # Nothing gains that much, so every validation after the first lowers the rate.
    config = settings(**{"max_epochs": 4, "average_decay": 0.9, "min_gain": 100} | values)
    loaders = regression_batches(sizes), regression_batches([5], seed=1)
    return Trainer(
        *(model, optimizer, criterion, *loaders),
        checkpoint_dir=folder,
        config=config,
        metrics=metrics,
        callbacks=callbacks,
        strategy=strategy,
    )


def variables_of(trainer):
    """The weights, the optimizer's state, its rate and the moving average, as one vector."""
    arrays = [one.numpy() for one in (*trainer.model.weights, *trainer.optimizer.variables)]
    with trainer.averaged_weights():
        arrays += trainer.model.get_weights()
    return np.concatenate([np.ravel(one) for one in (*arrays, trainer.optimizer.learning_rate)])


def regression_outcome(strategy=None, **values):
    trainer = regress(strategy, **values)
    result = trainer.train()
    figures = [[one["loss"], one["mean_absolute_error"]] for one in result.validations]
    return np.concatenate([variables_of(trainer), np.ravel(figures), [result.train_loss]])
