import pytest
import torch
from torch import nn

from tasa.models.adam import Adam


@pytest.mark.parametrize(("sparse", "reference"), [(False, torch.optim.Adam), (True, torch.optim.SparseAdam)])
def test_it_takes_the_steps_of_pytorchs_own(sparse, reference):
    torch.manual_seed(0)
    start = torch.randn(30, 4)
    ours, theirs = (nn.Embedding.from_pretrained(start.clone(), freeze=False, sparse=sparse) for _ in range(2))
    optimisers = Adam([ours.weight], 0.1), reference([theirs.weight], 0.1)
    for rows in torch.randint(20, (15, 12)):
        theirs.zero_grad()
        for table, optimiser in zip((ours, theirs), optimisers, strict=True):
            (table(rows) - 3).square().sum().backward()
            optimiser.step()
    torch.testing.assert_close(ours.weight, theirs.weight, atol=1e-4, rtol=0)
    assert torch.equal(ours.weight[20:], start[20:])
    assert not torch.equal(ours.weight[:20], start[:20])
