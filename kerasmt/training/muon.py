"""Keras's Muon, with a graph that is far quicker to trace and compile."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable(package="kerasmt")
class BatchedMuon(keras.optimizers.Muon):
    """Makes the same update, with one Newton-Schulz iteration for all matrices of a shape.

    It has the same variables, so either resumes from the other's checkpoint. It implements only
    the arguments that `build_optimizer` gives, and takes gradients that are summed over replicas.
    """

    iteration_dtype = "float32"
    """The iteration is only approximate, so bfloat16 serves it as well (Jordan et al. 2024)."""
    _undecayed: frozenset[str] = frozenset()

    def build(self, var_list: Sequence[keras.Variable]) -> None:
        if not self.built:
            super().build(var_list)
            self._paths = tuple(variable.path for variable in var_list)

    def exclude_from_weight_decay(self, var_list: Any = None, var_names: Any = None) -> None:
        super().exclude_from_weight_decay(var_list, var_names)
        self._undecayed = frozenset(variable.path for variable in var_list or ())

    def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        self.build(trainable_variables)
        rate, step = self.learning_rate, tf.cast(self.iterations + 1, tf.float32)
        correction = tf.sqrt(1 - self.adam_beta_2**step) / (1 - self.adam_beta_1**step)
        adam_rate = rate * self.adam_lr_ratio * correction
        places = {path: index for index, path in enumerate(self._paths)}
        by_shape = defaultdict(list)
        for gradient, variable in zip(grads, trainable_variables, strict=True):
            gradient, index = tf.convert_to_tensor(gradient), places[variable.path]
            momentum, velocity = self.momentums[index].value, self.adam_velocities[index]
            if velocity is None:
                momentum.assign(moved := gradient + self.momentum * momentum)
                by_shape[variable.shape].append((variable, gradient + self.momentum * moved))
            else:
                update = adam_rate * self._adam_direction(gradient, momentum, velocity.value)
                self._move(variable, update, rate, self.adam_weight_decay)
        for group in by_shape.values():
            variables, directions = zip(*group, strict=True)
            updates = tf.unstack(rate * self._orthogonalized(tf.stack(directions)))
            for variable, update in zip(variables, updates, strict=True):
                self._move(variable, update, rate, self.weight_decay)
        self.iterations.value.assign_add(1)

    def _adam_direction(self, gradient: tf.Tensor, momentum: Any, velocity: Any) -> tf.Tensor:
        momentum.assign(mean := self.adam_beta_1 * momentum + (1 - self.adam_beta_1) * gradient)
        square = self.adam_beta_2 * velocity + (1 - self.adam_beta_2) * tf.square(gradient)
        velocity.assign(square)
        return mean / (tf.sqrt(square) + self.epsilon)

    def _move(self, variable: Any, update: tf.Tensor, rate: tf.Tensor, decay: float) -> None:
        if decay and variable.path not in self._undecayed:
            update += rate * decay * variable.value
        variable.value.assign_sub(update)

    def _orthogonalized(self, stack: tf.Tensor) -> tf.Tensor:
        """[matrices, rows, columns], with each matrix's singular values brought near 1."""
        is_tall = stack.shape[1] > stack.shape[2]
        stack = tf.linalg.matrix_transpose(stack) if is_tall else stack
        stack /= tf.sqrt(tf.reduce_sum(tf.square(stack), (1, 2), keepdims=True)) + 1e-7
        stack = tf.cast(stack, self.iteration_dtype)
        eye = tf.eye(stack.shape[1], dtype=stack.dtype)
        for _ in range(self.ns_steps):
            gram = tf.matmul(stack, stack, transpose_b=True)
            stack = (self.muon_a * eye + gram @ (self.muon_b * eye + self.muon_c * gram)) @ stack
        stack = tf.cast(stack, tf.float32)
        return tf.linalg.matrix_transpose(stack) if is_tall else stack
