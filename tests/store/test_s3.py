"""Sources and tables on an S3 server that runs on loopback."""

import gzip
import os
import sys

import pytest
from deltalake import DeltaTable

from tasa.cli.launch.processes import LOOPBACK, Processes, fetch
from tasa.core.errors import Conflict
from tasa.core.files import locate
from tasa.store.events import Events
from tasa.store.home import Home
from tests.faults import Child
from tests.logs import assert_same_vectors, day, events_of, user
from tests.servers import free_ports


@pytest.fixture(scope="module", autouse=True)
def bucket(tmp_path_factory):
    (port,) = free_ports(1)
    environment = {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{port}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch, Processes(tmp_path_factory.mktemp("s3"), os.environ) as processes:
        for name, value in environment.items():
            patch.setenv(name, value)
        processes.start("s3", [sys.executable, "-m", "moto.server", "--host", LOOPBACK, "--port", str(port)])
        processes.wait_until("S3", lambda: fetch(port, "/"))
        bucket = locate("s3://lake")
        bucket.fs.mkdir("lake")
        yield bucket


def test_the_whole_life_of_a_user_on_s3(site, bucket, published, log):
    (bucket / "in/web/2024/a.csv.gz").write_bytes(gzip.compress(log[:1000].write_csv().encode()))
    (bucket / "in/shop/b.parquet").write_bytes(site.write(log[1000:], "b.parquet").read_bytes())
    site.configure(
        tables="s3://lake/one", sources={"default": {"paths": ["s3://lake/in/web", "s3://lake/in/shop/*.parquet"]}}
    )
    site.tasa("run")
    assert not (site.home / "events").exists()
    assert_same_vectors(site.export(), published.export(), tolerance=0)
    assert_same_vectors(site.client.get(user(1), day(9)), published.client.get(user(1), day(9)))
    assert DeltaTable("s3://lake/one/embeddings").to_pyarrow_table().num_rows == 120

    (bucket / "in/web/c.csv").write_text(events_of(("new", 61, "item-0-0")).write_csv())
    summary = site.tasa("ingest", "--json").json
    assert (summary["stored"], summary["already_held"]) == (1, len(log))
    assert site.tasa("embed", "--json").json["statistics"]["users"] == 1

    site.tasa("forget", user(0))
    stored = [path for path in (bucket / "one").rglob("*") if path.is_file()]
    assert not any(user(0).encode() in path.read_bytes() for path in stored)
    assert len([path for path in stored if path.suffix == ".parquet"]) == 4
    assert site.client.get([user(0), "new"])["status"].to_list() == ["unknown_user", "ok"]

    assert "tables of this home" in site.configure(tables="s3://lake/other").fails("ingest", "s3://lake/in/web")


def test_writers_that_share_no_lock_neither_lose_nor_double_events(site, tmp_path, new_site):
    site.configure(tables="s3://lake/two").ingest(events_of(("first", 1, "x")))
    stale = Events(Home(site.settings))
    machines = [site.copy_to(tmp_path / str(number)) for number in range(3)]
    children = [
        Child(machine, "ingest", machine.write(events_of((user(number), 2, "x"), ("shared", 2, "x"))))
        for number, machine in enumerate(machines)
    ]
    assert [child.result().code for child in children] == [0, 0, 0]
    assert sorted(site.export("events")["user_id"]) == ["first", user(0), user(1), user(2), "shared"]
    with pytest.raises(Conflict):
        stale.expire(stale.older_than(2**60), 2**60)
    assert "another home" in new_site(tables="s3://lake/two").fails("ingest", site.write(events_of(("a", 1, "x"))))
