"""The vectors hold what a bag of activities cannot: order and timing."""

import pytest

from benchmarks.quality.generated import PATTERNS, auc, bag_of_activities, generate
from benchmarks.quality.logs import Trained
from tasa.models.plus.model import TasaPlus


@pytest.mark.parametrize(("name", "length"), [*((name, 24) for name in PATTERNS), ("swap", 200)])
def test_a_label_of_order_or_timing_is_found(name, length):
    events, labels = generate(PATTERNS[name], users=800, activities=24, length=length, seed=1)
    vectors = Trained.on(events, TasaPlus).embed(events)["embedding"].to_numpy()
    assert auc(vectors, labels) >= 0.9
    assert auc(bag_of_activities(events), labels) == pytest.approx(0.5, abs=0.07)
