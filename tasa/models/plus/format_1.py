"""Reading the weights of a format 1 home, whose model is a special case of today's.

It had one group of tokens with no weights, every transition, no recency, levels or forecasts, and an encoder that
read no numbers.
"""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

_TRANSITION_WEIGHT = 0.7
_LENGTH_POWER = 0.5
_ADDED_STATISTIC = 14  # the position of the one statistic that format 1 lacks


def is_format_1(tensors: Mapping[str, Tensor]) -> bool:
    return "taste.width" in tensors


def converted(old: Mapping[str, Tensor], blank: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Today's state dict for the same vectors. `blank` is that of a model of the same sizes that is not yet fitted."""
    tokens = len(old["tokens.reach"])
    vectors = old["taste.vectors"][:, : int(old["taste.width"])].clone()
    vectors[tokens:] *= _TRANSITION_WEIGHT
    chosen = old["rhythm.chosen"][: int(old["rhythm.width"])]
    return {
        **{name: old.get(name, tensor) for name, tensor in blank.items()},
        **{
            name: torch.zeros_like(blank[name])
            for name in blank
            if name.startswith(("order.numbers", "order.next_rank"))
        },
        "tokens.longest_trail": torch.tensor(2**62),
        "tokens.standing": old["tokens.reach"],
        "rhythm.chosen": chosen + (chosen >= _ADDED_STATISTIC),
        "rhythm.typical_idle": old["typical_idle"],
        "taste.vectors": vectors,
        "taste.pairs": torch.arange(len(vectors) - tokens),
        "taste.length_power": torch.tensor(_LENGTH_POWER, dtype=torch.float64),
        "order.axes": old["order.axes"][:, : int(old["order.width"])],
    }
