"""A GPT and its training loop as one would write them in PyTorch. It runs in its own environment.

python plain_gpt.py IDS.npy LAYERS WIDTH HEADS FEED_FORWARD BLOCK ROWS REPORT_EVERY
"""

import itertools
import sys

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width: int, heads: int, feed_forward: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(
            nn.LayerNorm(width, bias=False), nn.Linear(width, 3 * width, bias=False)
        )
        self.out = nn.Linear(width, width, bias=False)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width, bias=False),
            nn.Linear(width, feed_forward, bias=False),
            nn.ReLU(),
            nn.Linear(feed_forward, width, bias=False),
        )

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        """[rows, length, width] to the same."""
        parts = self.project(states).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*parts, is_causal=True)
        states = states + self.out(mixed.transpose(1, 2).flatten(2))
        return states + self.feed_forward(states)


class Model(nn.Module):
    def __init__(self, vocabulary: int, block: int, layers: int, width: int, *sizes: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(vocabulary, width))
        self.positions = nn.Parameter(0.02 * torch.randn(block, width))
        blocks = (Block(width, *sizes) for _ in range(layers))
        self.stack = nn.Sequential(*blocks, nn.LayerNorm(width, bias=False))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        """[rows, block] to logits [rows, block, vocabulary]."""
        return self.stack(functional.embedding(ids, self.tokens) + self.positions) @ self.tokens.T


def main() -> None:
    ids = torch.from_numpy(np.load(sys.argv[1])).long()
    *sizes, block, rows, report_every = map(int, sys.argv[2:])
    model = Model(int(ids.max()) + 1, block, *sizes)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for step in itertools.count(1):
        windows = ids[torch.randint(len(ids) - block, (rows, 1)) + torch.arange(block + 1)]
        logits = model(windows[:, :-1])
        loss = functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step % report_every == 0:
            print(f"step {step} loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
