import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tasa.registry.database import tracking_uri
from tasa.store.home import Home
from tests.logs import Site, shop_log

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("TASA_")]:
    del os.environ[name]


@pytest.fixture(scope="session")
def new_site(tmp_path_factory):
    """Makes empty sites. MLflow takes seconds to lay out a database, so they all start from one copy."""
    template = Site(tmp_path_factory.mktemp("template"))
    tracking_uri(Home(template.settings))

    def make(**sections):
        site = Site(tmp_path_factory.mktemp("site")).configure(**sections)
        shutil.copytree(template.home / "mlflow", site.home / "mlflow")
        return site

    return make


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture(scope="session")
def log():
    return shop_log()


@pytest.fixture(scope="session")
def published(new_site, log):
    """A site with one champion, for tests that only read."""
    site = new_site()
    site.tasa("run", site.write(log))
    return site


@pytest.fixture
def running(published, tmp_path):
    """A copy of it that a test may change."""
    return published.copy_to(tmp_path / "site")
