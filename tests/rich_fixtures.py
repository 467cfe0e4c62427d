"""A test module that imports these runs on events with an attribute of each kind."""

import pytest

from tests.logs import rich_log, with_attributes


@pytest.fixture(scope="module")
def log():
    return rich_log()


@pytest.fixture(scope="module")
def new_site(new_site):
    return lambda **sections: with_attributes(new_site(**sections))


@pytest.fixture(scope="module")
def published(new_site, log):
    site = new_site()
    site.tasa("run", site.write(log))
    return site
