"""The weights in a home of format 1 load into today's `tasa-plus`, and give the vectors that they always gave."""

import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load, save

from tasa.core.clock import SECOND
from tasa.core.options import Names, Options, Sizes
from tasa.core.trails import Trails
from tasa.models.plus.model import TasaPlus
from tests.models.test_plus import shop, start, train

SIZES = Sizes(activities=14, categories=5, category_columns=1, number_columns=1)
STEP = np.arange(90)
TRAILS = Trails.of(
    np.array([0, 1, 10, 90]),
    (STEP * STEP % 14).astype(np.int32),
    (1_700_000_000 + STEP**3 // 4 * 7) * SECOND,
    category=(STEP % 5)[:, None].astype(np.int32),
    value=np.where(STEP % 4, STEP - 9, np.nan)[:, None].astype(np.float32),
)
# Of the last two trails, by release 0.2.0: six columns of rhythm, nine of taste and three of the encoder.
EXPECTED = """
    0.27531 -1.73308 -1.11624 -1.74656 -1.66917 0.82686 0.11646 0.77616 0.63022
    0.37979 -0.53281 -0.03591 -0.16687 -0.37498 -0.64384 0.45916 -0.23258 -0.20272
    1.19519 -0.83931 1.20657 1.33206 -1.26404 0.82686 0.53004 1.21482 0.86792
    0.43777 -0.78013 -0.20025 0.32203 -0.14387 -1.08346 -0.76263 -0.79839 -0.6213
"""


def loaded(tensors):
    model = TasaPlus(SIZES, Options(**TasaPlus.defaults, dimensions=20))
    model.load_state_dict(tensors)
    return model.eval()


@pytest.fixture(scope="module")
def model():
    with tarfile.open(Path(__file__).parents[1] / "store" / "format-1.tar.gz") as archive:
        tensors = load(archive.extractfile("home/models/7/weights.safetensors").read())
    tensors.pop("alignment", None)
    return loaded(tensors)


def test_the_vectors_are_the_same_also_once_saved_again(model):
    for one in (model, loaded(load(save(model.state_dict())))):
        np.testing.assert_allclose(one.encode(TRAILS)[1:].ravel(), np.array(EXPECTED.split(), float), atol=1e-4)


def test_the_columns_have_names(model):
    names = Names([f"item {n}" for n in range(14)], [f"shelf {n}" for n in range(5)], [""], ["shelf"], ["value"], [])
    dimensions = model.describe(names)
    assert len({dimension.name for dimension in dimensions}) == 20
    assert (dimensions[0].name, dimensions[6].part, dimensions[17].part) == ("events", "taste", "sequence")
    assert model.activity_table().vectors.shape == (14, 9)


def test_a_retrain_starts_from_them(model):
    trails = shop()
    trails = replace(trails, activity=trails.activity % 14, category=trails.category % 5)
    later = train(trails, SIZES, start(model, np.arange(14), np.arange(5)), dimensions=20)
    assert np.isfinite(later.encode(TRAILS)).all()
    assert later.idle_curves() == model.idle_curves()
