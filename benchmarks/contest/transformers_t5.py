"""A careful fine-tune of a T5 with `transformers`, as a contestant.

    python transformers_t5.py MODEL PAIRS.json PREFIX TOKENS_IN_A_STEP REPORT_EVERY

It has all that `Seq2SeqTrainer` offers for speed, without the trainer's own overhead: batches
grouped by length and counted in tokens, encoded beforehand, and PyTorch's fused AdamW.
"""

import itertools
import json
import random
import sys
from pathlib import Path

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

IGNORED_LABEL = -100
Pair = tuple[list[int], list[int]]


def grouped(pairs: list[Pair], target_tokens: float) -> list[list[Pair]]:
    """Batches with about this many real target tokens, in the order that pads both sides least."""

    def cut(ordered: list[Pair]) -> list[list[Pair]]:
        ends = itertools.accumulate(len(target) for _, target in ordered)
        numbered = zip((end // target_tokens for end in ends), ordered, strict=True)
        return [[p for _, p in run] for _, run in itertools.groupby(numbered, lambda one: one[0])]

    def slots(batches: list[list[Pair]]) -> int:
        sides = (side for batch in batches for side in zip(*batch, strict=True))
        return sum(len(side) * max(map(len, side)) for side in sides)

    orders = (
        lambda pair: (len(pair[1]), len(pair[0])),
        lambda pair: (len(pair[0]), len(pair[1])),
        lambda pair: len(pair[0]) + len(pair[1]),
        lambda pair: max(map(len, pair)),
    )
    return min((cut(sorted(pairs, key=order)) for order in orders), key=slots)


def padded(rows: tuple[list[int], ...], filler: int) -> torch.Tensor:
    return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=filler)


def main() -> None:
    name, file, prefix, tokens_in_a_step, report_every = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32).train()
    sources, targets = zip(*json.loads(Path(file).read_text()), strict=True)
    encoded = tokenizer([prefix + source for source in sources], text_target=list(targets))
    pairs = list(zip(encoded["input_ids"], encoded["labels"], strict=True))
    batches = grouped(pairs, float(tokens_in_a_step))
    random.Random(0).shuffle(batches)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=0, fused=True)
    for step, batch in enumerate(itertools.cycle(batches), 1):
        sources, targets = zip(*batch, strict=True)
        ids, labels = padded(sources, tokenizer.pad_token_id), padded(targets, IGNORED_LABEL)
        mask = ids != tokenizer.pad_token_id
        loss = model(input_ids=ids, attention_mask=mask, labels=labels, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if step % int(report_every) == 0:
            print(f"step {step} loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
