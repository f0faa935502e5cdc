"""Beam search, as a function of tensors that one dynamic-shape graph serves for every input."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from kerasmt.data.tokenization.tokens import BEGIN, END, PAD
from kerasmt.decoding.constraints import forbid
from kerasmt.decoding.incremental import StepDecoder
from kerasmt.decoding.sampling import best_of, best_tokens, pick

Proposer = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]
"""Chooses the tokens that hypotheses may continue with.

It maps log-probabilities [hypotheses, vocabulary], the index in the batch of each unfinished
sentence, and the step, to tokens [hypotheses, choices].
"""


class Found(NamedTuple):
    """Finished hypotheses, best first. An unused place scores minus infinity."""

    ids: tf.Tensor
    """[sentences, beam, longest limit]: tokens without BEGIN or END, padded with PAD."""
    scores: tf.Tensor
    """[sentences, beam]: log-probability / length ** length penalty, both with END."""


class _Alive(NamedTuple):
    """The unfinished sentences. Every tensor has one row for each."""

    sentences: tf.Tensor  # Indices in the batch.
    prefixes: tf.Tensor  # [sentences, hypotheses, step + 1], from BEGIN
    totals: tf.Tensor  # Log-probabilities [sentences, hypotheses], best first.
    state: Any  # The step decoder's.


class _Candidates(NamedTuple):
    """Hypotheses one token longer, best first. All are [sentences, candidates]."""

    totals: tf.Tensor
    parents: tf.Tensor
    tokens: tf.Tensor


def beam_search(
    decoder: StepDecoder,
    source: tf.Tensor,
    limits: tf.Tensor,
    beam: tf.Tensor | int,
    length_penalty: tf.Tensor | float,
    no_repeat_ngram: tf.Tensor | int = 0,
    banned: tf.Tensor | tuple[int, ...] = (),
    forced: tf.Tensor | None = None,
    *,
    propose: Proposer | None = None,
) -> Found:
    """Search for the best translations. Call it inside a `tf.function`, without XLA.

    A hypothesis finishes when its END is among the `beam` best candidates of a step, so a beam of
    1 is greedy search. A sentence leaves the batch once `beam` hypotheses have finished and no
    unfinished one scores better so far than the best of them. Nothing depends on other sentences.

    Args:
        decoder: its model's variables are read at each call.
        source: tokens and END, padded with PAD, int32 [sentences, source length].
        limits: the most tokens before END, at least 1, int32 [sentences]. There END is forced.
        beam: hypotheses kept for each sentence.
        length_penalty: the power of the length that divides a log-probability.
        no_repeat_ngram: the length of the runs of tokens that may not repeat, or 0.
        banned: tokens that no translation may hold.
        forced: the tokens that each translation begins with, padded with PAD, [sentences, length].
        propose: by default, each hypothesis's likeliest tokens.
    """
    beam, ngram = tf.convert_to_tensor(beam), tf.convert_to_tensor(no_repeat_ngram)
    banned = tf.convert_to_tensor(banned, tf.int32)
    forced = source[:, :0] if forced is None else forced
    schedule = _forced_tokens(forced, limits)
    forced_lengths = tf.math.count_nonzero(forced, axis=1, dtype=tf.int32)

    def likeliest(allowed: tf.Tensor, sentences: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        return best_tokens(allowed, beam + 1)  # One of them may be END.

    def extend(step: tf.Tensor, alive: _Alive, found: Found) -> tuple[tf.Tensor, _Alive, Found]:
        logits, state = decoder.advance(alive.state, alive.prefixes[:, :, -1], step)
        log_probabilities = tf.nn.log_softmax(tf.reshape(logits, [-1, logits.shape[-1]]))
        only = tf.repeat(tf.gather(schedule[:, step], alive.sentences), tf.shape(logits)[1])
        only_gain = pick(log_probabilities, only)
        prefixes = tf.reshape(alive.prefixes, [-1, step + 1])
        given = tf.repeat(tf.gather(forced_lengths, alive.sentences), tf.shape(logits)[1])
        with tf.control_dependencies([only_gain]):  # Lets `forbid` write in place.
            allowed = forbid(log_probabilities, prefixes, banned, ngram, given)
        tokens = (propose or likeliest)(allowed, alive.sentences, step)
        candidates = _rank(alive.totals, allowed, tokens, only, only_gain, 2 * beam)
        divisor = tf.cast(step + 1, tf.float32) ** length_penalty
        found = _finish(found, alive, candidates, beam, divisor)
        alive = _continue(alive._replace(state=state), decoder, candidates, beam)
        return step + 1, _drop_finished(alive, found, divisor), found

    count = tf.shape(source)[0]
    alive = _Alive(
        tf.range(count),
        tf.fill([count, 1, 1], BEGIN),
        tf.zeros([count, 1]),
        decoder.start(source),
    )
    longest = tf.maximum(tf.reduce_max(limits), 0)
    found = Found(tf.zeros([count, beam, longest], tf.int32), tf.fill([count, beam], -math.inf))
    state = (tf.constant(0), alive, found)
    return tf.while_loop(
        lambda step, alive, found: (tf.size(alive.sentences) > 0) & (step <= longest),
        extend,
        state,
        shape_invariants=tf.nest.map_structure(
            lambda tensor: tf.TensorShape([None] * tensor.shape.rank), state
        ),
    )[2]


def _forced_tokens(prefixes: tf.Tensor, limits: tf.Tensor) -> tf.Tensor:
    """Each step's only token, or PAD where it has a choice: [sentences, longest limit + 1]."""
    steps = tf.range(tf.maximum(tf.reduce_max(limits), 0) + 1)
    padded = tf.pad(prefixes, [[0, 0], [0, tf.size(steps)]], constant_values=PAD)
    return tf.where(steps >= limits[:, None], END, padded[:, : tf.size(steps)])


def _rank(
    totals: tf.Tensor,
    allowed: tf.Tensor,
    tokens: tf.Tensor,
    only: tf.Tensor,
    only_gain: tf.Tensor,
    count: tf.Tensor,
) -> _Candidates:
    """Each sentence's `count` best continuations, from `totals` [sentences, hypotheses].

    The other tensors have a row for each hypothesis: the `allowed` log-probabilities, the proposed
    `tokens`, and the `only` token that may come instead of them with its log-probability.
    """
    sentences, choices = tf.shape(totals)[0], tf.shape(tokens)[1]
    is_free = tf.equal(only, PAD)[:, None]
    forced_gains = tf.where(tf.range(choices) > 0, -math.inf, only_gain[:, None])
    gains = tf.where(is_free, pick(allowed, tokens), forced_gains)
    tokens = tf.where(is_free, tokens, only[:, None])
    extended = tf.reshape(tf.reshape(totals, [-1, 1]) + gains, [sentences, -1])
    best, order = best_of(extended, count)
    chosen = pick(tf.reshape(tokens, [sentences, -1]), order)
    return _Candidates(best, order // choices, chosen)


def _finish(
    found: Found, alive: _Alive, candidates: _Candidates, beam: tf.Tensor, divisor: tf.Tensor
) -> Found:
    """Merge those of the `beam` best candidates that end here into what has been found."""
    totals, parents, tokens = (part[:, :beam] for part in candidates)
    scores = tf.where(tf.equal(tokens, END), totals / divisor, -math.inf)
    ids = pick(alive.prefixes, parents)[:, :, 1:]
    ids = tf.pad(ids, [[0, 0], [0, 0], [0, tf.shape(found.ids)[2] - tf.shape(ids)[2]]])
    best, order = best_of(
        tf.concat([tf.gather(found.scores, alive.sentences), scores], axis=1), beam
    )
    ids = pick(tf.concat([tf.gather(found.ids, alive.sentences), ids], axis=1), order)
    rows = alive.sentences[:, None]
    return Found(
        tf.tensor_scatter_nd_update(found.ids, rows, ids),
        tf.tensor_scatter_nd_update(found.scores, rows, best),
    )


def _continue(
    alive: _Alive, decoder: StepDecoder, candidates: _Candidates, beam: tf.Tensor
) -> _Alive:
    """The `beam` best candidates that do not end here."""
    best, order = best_of(
        tf.where(tf.equal(candidates.tokens, END), -math.inf, candidates.totals), beam
    )
    parents, tokens = pick(candidates.parents, order), pick(candidates.tokens, order)
    prefixes = tf.concat([pick(alive.prefixes, parents), tokens[:, :, None]], axis=2)
    return _Alive(alive.sentences, prefixes, best, decoder.follow(alive.state, parents))


def _drop_finished(alive: _Alive, found: Found, divisor: tf.Tensor) -> _Alive:
    scores, leader = tf.gather(found.scores, alive.sentences), alive.totals[:, 0] / divisor
    too_few = tf.equal(scores[:, -1], -math.inf)
    unfinished = leader > tf.where(too_few, -math.inf, scores[:, 0])

    def compact() -> _Alive:
        rows = tf.where(unfinished)[:, 0]
        return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), alive)

    return tf.cond(tf.reduce_all(unfinished), lambda: alive, compact)
