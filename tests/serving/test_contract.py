"""The service answers as its OpenAPI document says, whatever it is sent."""

import pytest
import schemathesis
from hypothesis import settings
from schemathesis.specs.openapi import checks

from tasa.serving.http import api_key, create_app

CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture(scope="module")
def document(published):
    return schemathesis.openapi.from_asgi("/openapi.json", create_app(published.settings))


lazy = schemathesis.pytest.from_fixture("document")


@lazy.parametrize()
@settings(max_examples=8)
def test_every_answer_is_documented(case, published):
    case.call_and_validate(headers={"X-API-Key": api_key(published.settings)}, checks=CHECKS)
