import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tasa.core.resources import Resources
from tasa.models.batches import step_buckets
from tasa.models.devices import each_trail, recurrent
from tests.models.test_tasa import random_model, trails_of

TRAILS = trails_of(*([(1 + (n + t) % 8, t * n) for t in range(n % 13)] for n in range(200)))
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def small_groups_on_three_cores(monkeypatch):
    monkeypatch.setattr("tasa.models.devices._GROUP_EVENTS", 50)
    monkeypatch.setattr("tasa.models.devices.resources", lambda: Resources(1 << 30, 3))
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_sharing_out_changes_no_vector_and_leaves_the_thread_count_alone():
    model, threads = random_model(), set()

    def work(trails):
        assert trails.lengths.all()
        threads.add((threading.current_thread() is threading.main_thread(), torch.get_num_threads()))
        return model.encode(trails)

    np.testing.assert_allclose(each_trail(work, TRAILS, 6, CPU), model.encode(TRAILS), atol=1e-6)
    assert threads == {(False, 1)}
    with ThreadPoolExecutor(1) as new_thread:
        assert torch.get_num_threads() == new_thread.submit(torch.get_num_threads).result() == 3


def test_an_error_on_another_core_is_raised():
    with pytest.raises(ZeroDivisionError):
        each_trail(lambda trails: 1 / 0, TRAILS, 6, CPU)


def test_one_long_trail_does_not_pad_the_short_ones():
    lengths = np.array([1] * 90 + [0, 500, 40])
    assert [lengths[rows].tolist() for rows in step_buckets(lengths, 100)] == [[500], [40, 1], [1] * 89]


def test_an_lstm_stays_in_float32_under_autocast():
    lstm, inputs = torch.nn.LSTM(4, 3), torch.ones(5, 2, 4)
    with torch.autocast("cpu", torch.bfloat16):
        states = recurrent(lstm, inputs.bfloat16())[0]
    assert torch.equal(states, lstm(inputs)[0])
