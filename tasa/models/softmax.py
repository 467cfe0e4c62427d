"""The fully connected layer and softmax over activities (equations 11 to 13), exact or by candidate sampling."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tasa.core.options import Options
from tasa.core.trails import Array
from tasa.models.base import small_random_table

_SCORES_AT_ONCE = 1 << 24


class Softmax(nn.Module):
    cumulative: Tensor
    log_proposal: Tensor

    def __init__(self, width: int, classes: int, options: Options) -> None:
        super().__init__()
        self.sampled = options.loss == "sampled" and classes > options.negatives
        self.equation_13 = options.loss == "equation-13"
        self.negatives = options.negatives
        self.weight = small_random_table(classes, width, sparse=self.sampled)
        self.bias = nn.Embedding(classes, 1, sparse=self.sampled)
        nn.init.zeros_(self.bias.weight)
        self.register_buffer("cumulative", torch.arange(1, classes + 1, dtype=torch.float64) / classes)
        self.register_buffer("log_proposal", torch.zeros(classes))

    def set_frequencies(self, counts: Array) -> None:
        """Draw candidates by frequency to the power 3/4, and start the biases at the log frequencies."""
        proposal = (counts + 1.0) ** 0.75
        proposal /= proposal.sum()
        self.cumulative.copy_(torch.from_numpy(np.cumsum(proposal)))
        self.log_proposal.copy_(torch.from_numpy(np.log(proposal)))
        with torch.no_grad():
            self.bias.weight[:, 0] = torch.from_numpy(np.log((counts + 1.0) / (counts + 1.0).sum()))

    def logits(self, states: Tensor) -> Tensor:
        """Equation 11."""
        return functional.linear(states, self.weight.weight, self.bias.weight[:, 0])

    def best(self, states: Tensor) -> Tensor:
        rows = max(1, _SCORES_AT_ONCE // self.weight.num_embeddings)
        return torch.cat([self.logits(part).argmax(1) for part in states.split(rows)])

    def loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """The mean loss per predicted activity."""
        if self.sampled:
            return self._sampled_loss(states, targets)
        log_p = functional.log_softmax(self.logits(states), dim=1)
        loss = functional.nll_loss(log_p, targets)
        if self.equation_13:
            log_not_p = torch.log1p(-log_p.exp().clamp(max=1 - 1e-6))
            loss = loss - log_not_p.scatter(1, targets[:, None], 0.0).sum(1).mean()
        return loss

    def _sampled_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy, with the sum over the other activities estimated from candidates shared by the batch."""
        draws = torch.rand(self.negatives, dtype=torch.float64, device=states.device)
        drawn = torch.searchsorted(self.cumulative, draws).clamp(max=len(self.cumulative) - 1)
        candidates, copies = drawn.unique(return_counts=True)
        correction = self.log_proposal[candidates] + torch.log(self.negatives / copies)
        # One lookup in each table, as adding two sparse gradients is slow.
        ids, counts = torch.cat([targets, candidates]), [len(targets), len(candidates)]
        weights, biases = self.weight(ids).split(counts), self.bias(ids)[:, 0].split(counts)
        right = (states * weights[0]).sum(1) + biases[0]
        wrong = functional.linear(states, weights[1], biases[1] - correction)
        # A candidate that is the target is struck out. Its probability is then 0, and so is its gradient.
        place = torch.searchsorted(candidates, targets).clamp(max=len(candidates) - 1)[:, None]
        wrong.detach().scatter_add_(1, place, (candidates[place] == targets[:, None]).to(wrong.dtype) * -1e4)
        return functional.cross_entropy(torch.cat([right[:, None], wrong], dim=1), torch.zeros_like(targets))
