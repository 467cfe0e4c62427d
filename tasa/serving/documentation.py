"""/docs and /openapi.json. They need no key, so their examples name a real user and activity only to who sends it."""

from __future__ import annotations

import copy
from contextlib import suppress
from typing import Any

import numpy as np
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles

from tasa.core import clock
from tasa.core.errors import TasaError
from tasa.core.schema import STANDARD_ATTRIBUTES, public_names
from tasa.serving.client import Client
from tasa.serving.guard import DOCS_ASSETS

DESCRIPTION = (
    "Press **Authorize** and give the API key: the examples then name a real user, and work as they stand. The owner "
    "of the service finds the key in the file `secrets/api-key` of tasa's home, or has set it as `service.api_key`. "
    "Programs send it as `Authorization: Bearer KEY`."
)
_PAGE = """<!doctype html>
<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1"><title>tasa</title>
<link rel="icon" href="data:,"><link rel="stylesheet" href="static-offline-docs/swagger-ui.css">
<div id="page"></div><script src="static-offline-docs/swagger-ui-bundle.js"></script>
<script>
const withExamples = (authorize, system) => async (given) => {
  authorize(given);
  const answer = await fetch("openapi.json", {headers: {Authorization: `Bearer ${given.key.value}`}});
  system.specActions.updateSpec(await answer.text());
};
SwaggerUIBundle({
  url: "openapi.json", dom_id: "#page", validatorUrl: null, tryItOutEnabled: true,
  plugins: [() => ({statePlugins: {auth: {wrapActions: {authorize: withExamples}}}})],
});
</script>"""


def add_documentation(app: FastAPI, client: Client) -> None:
    document = app.openapi()
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    app.mount(DOCS_ASSETS.rstrip("/"), StaticFiles(packages=[("fastapi_offline", "static")]))
    app.add_route("/", lambda request: RedirectResponse("docs"))
    app.add_route("/docs", lambda request: HTMLResponse(_PAGE))

    @app.get("/openapi.json", include_in_schema=False)
    def with_examples(request: Request) -> dict[str, Any]:
        shown = copy.deepcopy(document)
        for path, example in _examples(client, request.scope["has_key"]).items():
            shown["paths"][path]["post"]["requestBody"]["content"]["application/json"]["example"] = example
        return shown


def _examples(client: Client, has_key: bool) -> dict[str, dict[str, Any]]:
    user, activity, time, attributes = "42", "view:7", "2024-03-13T09:30:00Z", dict[str, Any]()
    with suppress(TasaError):
        run = client.published_run()
        fitted, time = run.fitted, clock.iso(run.published.as_of)
        names = public_names([*STANDARD_ATTRIBUTES, *fitted.vocabulary.attributes])
        attributes = dict.fromkeys(names[column] for column in fitted.attributes)
        if len({*fitted.vocabulary.timezones.values()}) > 1:
            attributes["source"] = min(fitted.vocabulary.timezones) if has_key else "default"
        if has_key:
            activity = fitted.vocabulary.activities[0][0].as_py()
            embedded = (part.users.filter(~np.isnan(part.blocks[:, 0])) for part in run.scan())
            user = next((users[0].as_py() for users in embedded if len(users)), user)
    return {
        "/v1/embeddings": {"users": [user]},
        "/v1/join": {"rows": [{"user_id": user, "timestamp": time}]},
        "/v1/embed": {
            "events": [{"user_id": user, "timestamp": time, "activity": activity, **attributes}],
            "history": True,
        },
        "/v1/similar": {"users": [user], "k": 10},
        "/v1/similar-activities": {"activity": activity, "k": 10},
    }
