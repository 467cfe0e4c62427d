"""Tables with a learned row for each activity."""

import torch
from torch import nn


def small_random_table(rows: int, width: int, *, sparse: bool = True) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.empty(rows, width).uniform_(-0.05, 0.05), freeze=False, sparse=sparse)
