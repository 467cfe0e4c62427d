import pytest

from tasa.core import resources
from tasa.store.db import Database
from tasa.store.home import Home


@pytest.fixture(autouse=True)
def as_it_was():
    yield
    resources._machine.cache_clear()
    resources.use()


@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": "2147483648", "cpu.max": "50000 100000"},
        {
            "memory/memory.limit_in_bytes": "2147483648",
            "cpu/cpu.cfs_quota_us": "50000",
            "cpu/cpu.cfs_period_us": "100000",
        },
    ],
)
def test_a_containers_limits_count(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    resources._machine.cache_clear()
    resources.use()
    assert resources.resources() == resources.Resources(2 << 30, 1)


def limits(db):
    return db._connection.sql("SELECT current_setting('memory_limit'), current_setting('threads')").fetchall()[0]


def test_the_setting_sizes_duckdb_and_concurrent_readers_share_one(site):
    Home(site.configure(resources={"memory": "2GiB", "threads": 64}).settings)
    with Database(site.folder) as own, Database() as one, Database() as other:
        assert limits(own) == limits(one) == ("1.0 GiB", 4)
        one._connection.execute("CREATE OR REPLACE TABLE shared AS SELECT 1")
        other._connection.execute("DROP TABLE shared")


def test_a_gpu_that_is_not_there_is_named(running):
    assert "cuda:99" in running.configure(resources={"device": "cuda:99"}).fails("train")
