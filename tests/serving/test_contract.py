"""The service answers as its OpenAPI document says, whatever it is sent."""

import schemathesis
from hypothesis import given, settings
from schemathesis.specs.openapi import checks

from tasa.serving.http import api_key, create_app

CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_every_answer_is_documented(published):
    document = schemathesis.openapi.from_asgi("/openapi.json", create_app(published.settings))
    operations = [operation.ok() for operation in document.get_all_operations()]
    assert len(operations) >= 5
    for operation in operations:

        @settings(max_examples=8)
        @given(operation.as_strategy())
        def answer(case):
            case.call_and_validate(headers={"X-API-Key": api_key(published.settings)}, checks=CHECKS)

        answer()
