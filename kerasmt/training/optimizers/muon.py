"""Keras's Muon, with a graph that is far quicker to trace and compile."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from kerasmt.training.optimizers.local import LocalOptimizer

_Quintic = tuple[float, float, float]
# Each quintic is the minimax fit to 1 on what the one before makes of the singular values, with 2%
# of room above for rounding (the method of Amsel et al. 2025). Two steps take [0.03, 1] to within
# 0.39 of 1, and three take [0.01, 1] to within 0.29.
_FITTED_STEPS = {
    2: ((7.2374, -19.6196, 13.7868), (2.8963, -2.0923, 0.4377)),
    3: ((7.9424, -22.2873, 15.8239), (3.5875, -2.5845, 0.4893), (2.6604, -1.9134, 0.4194)),
}
_MEAN_OF_FIVE_STEPS = 0.9


@keras.saving.register_keras_serializable(package="kerasmt")
class BatchedMuon(LocalOptimizer, keras.optimizers.Muon):
    """Makes the same update, with one Newton-Schulz iteration for all matrices of a shape.

    With two or three `ns_steps`, it takes coefficients that do nearly what Keras's do in five.
    It has the same variables, so either resumes from the other's checkpoint. It implements only
    the arguments that `build_optimizer` gives, and takes gradients that are summed over replicas.
    """

    iteration_dtype = "float32"
    """The iteration is only approximate, so bfloat16 serves it as well (Jordan et al. 2024)."""
    block_width: int | None = None
    """How many of a kernel's columns two or three steps take together. The cost grows with it."""

    def build(self, var_list: Sequence[keras.Variable]) -> None:
        if not self.built:
            super().build(var_list)
            self._paths = tuple(variable.path for variable in var_list)

    def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        self.build(trainable_variables)
        self.apply_locally(self.learning_rate, grads, trainable_variables)

    def apply_locally(
        self, rate: tf.Tensor, gradients: Sequence[tf.Tensor], variables: Sequence[keras.Variable]
    ) -> None:
        # A Python number would become a node of the graph at each use, so each is converted once.
        beta, adam = tf.constant(self.momentum, tf.float32), self._adam(rate)
        decay, adam_decay = (
            rate * one if one else None for one in (self.weight_decay, self.adam_weight_decay)
        )
        places = {path: index for index, path in enumerate(self._paths)}
        by_shape = defaultdict(list)
        for gradient, variable in zip(gradients, variables, strict=True):
            gradient, index = tf.convert_to_tensor(gradient), places[variable.path]
            momentum, velocity = self.momentums[index].value, self.adam_velocities[index]
            if velocity is None:
                momentum.assign(moved := gradient + beta * momentum, read_value=False)
                by_shape[variable.shape].append((variable, gradient + beta * moved))
            else:
                self._move(variable, adam(gradient, momentum, velocity.value), adam_decay)
        for group in by_shape.values():
            matrices, directions = zip(*group, strict=True)
            updates = tf.unstack(rate * self._orthogonalized(tf.stack(directions)))
            for variable, update in zip(matrices, updates, strict=True):
                self._move(variable, update, decay)
        self.iterations.value.assign_add(1)

    def _adam(self, rate: tf.Tensor) -> Callable[[tf.Tensor, Any, Any], tf.Tensor]:
        """A function that moves a variable's two moments, and gives Adam's update."""
        step = tf.cast(self.iterations + 1, tf.float32)
        correction = tf.sqrt(1 - self.adam_beta_2**step) / (1 - self.adam_beta_1**step)
        rate, epsilon = rate * self.adam_lr_ratio * correction, tf.constant(self.epsilon)
        betas = self.adam_beta_1, self.adam_beta_2
        old_1, old_2, new_1, new_2 = tf.unstack([*betas, *(1.0 - beta for beta in betas)])

        def update(gradient: tf.Tensor, momentum: Any, velocity: Any) -> tf.Tensor:
            momentum.assign(mean := old_1 * momentum + new_1 * gradient, read_value=False)
            velocity.assign(
                square := old_2 * velocity + new_2 * tf.square(gradient), read_value=False
            )
            return rate * (mean / (tf.sqrt(square) + epsilon))

        return update

    def _move(self, variable: Any, update: tf.Tensor, decay: tf.Tensor | None) -> None:
        if decay is not None and self.decays(variable):
            update += decay * variable.value
        variable.value.assign_sub(update, read_value=False)

    def _orthogonalized(self, stack: tf.Tensor) -> tf.Tensor:
        """[matrices, rows, columns], with each matrix's or block's singular values near 1."""
        (_, rows, columns), size = stack.shape, self.block_width
        fitted = _FITTED_STEPS.get(self.ns_steps)
        quintics = fitted or [(self.muon_a, self.muon_b, self.muon_c)] * self.ns_steps
        gain = _MEAN_OF_FIVE_STEPS if fitted else 1.0
        if fitted and size and size < min(rows, columns) and columns % size == 0:
            # The blocks of a wide matrix have more singular values in all than it has itself.
            return _by_blocks(stack, size, quintics) * (gain * min(1, rows / columns) ** 0.5)
        stack = tf.linalg.matrix_transpose(stack) if rows > columns else stack
        stack /= tf.sqrt(tf.reduce_sum(tf.square(stack), (1, 2), keepdims=True)) + 1e-7
        stack = _newton_schulz(tf.cast(stack, self.iteration_dtype), quintics, tighten=bool(fitted))
        stack = tf.cast(stack * gain, tf.float32)
        return tf.linalg.matrix_transpose(stack) if rows > columns else stack


def _newton_schulz(stack: tf.Tensor, quintics: Sequence[_Quintic], tighten: bool) -> tf.Tensor:
    """Apply each odd quintic to the singular values of wide matrices [matrices, rows, columns].

    The first Gram matrix's norm bounds the largest singular value more closely than the matrix's
    own. To `tighten` is to divide by that bound, which lifts the small values at no cost.
    """
    eye = tf.eye(stack.shape[1], dtype=stack.dtype)
    for number, (a, b, c) in enumerate(quintics):
        gram, scale = tf.matmul(stack, stack, transpose_b=True), 1.0
        if tighten and not number:
            squares = tf.reduce_sum(tf.square(tf.cast(gram, tf.float32)), (1, 2), keepdims=True)
            scale = tf.cast((squares + 1e-12) ** -0.25, stack.dtype)
            gram *= scale * scale
        stack = (scale * (a * eye + gram @ (b * eye + c * gram))) @ stack
    return stack


def _by_blocks(stack: tf.Tensor, size: int, quintics: Sequence[_Quintic]) -> tf.Tensor:
    """The tightened iteration on every `size` columns of [matrices, rows, columns], in float32.

    Blocks are narrow, so it runs on their Gram matrices [blocks, size, size] and is applied once.
    That squares the condition number, so rounding rules out bfloat16, and five steps in TF32.
    """
    count, rows, columns = stack.shape
    blocks = tf.transpose(tf.reshape(stack, [count, rows, -1, size]), [0, 2, 1, 3])
    gram, eye = tf.matmul(blocks, blocks, transpose_a=True), tf.eye(size)
    scale = (tf.reduce_sum(tf.square(gram), (2, 3), keepdims=True) + 1e-28) ** -0.25
    gram *= scale * scale
    factors: list[tf.Tensor] = []
    for a, b, c in quintics:
        gram = factors[-1] @ gram @ factors[-1] if factors else gram
        factors.append(a * eye + gram @ (b * eye + c * gram))
    blocks @= scale * functools.reduce(tf.matmul, factors)
    return tf.reshape(tf.transpose(blocks, [0, 2, 1, 3]), [count, rows, columns])
