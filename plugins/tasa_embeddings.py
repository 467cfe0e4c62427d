"""The Embeddings page in the Airflow UI. Whoever may see the daily DAG may see it."""

from pathlib import Path
from typing import Annotated, Any, ClassVar

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import get_user
from airflow.plugins_manager import AirflowPlugin
from fastapi import Depends, FastAPI, Form, HTTPException, Request
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse

from tasa import Pipeline, TasaError


def _require_login(user: Annotated[Any, Depends(get_user)]) -> None:
    """Airflow leaves a plugin's routes open unless they ask for its user."""
    if not get_auth_manager().is_authorized_dag(method="GET", details=DagDetails(id="tasa_daily_embed"), user=user):
        raise HTTPException(403)


app = FastAPI(dependencies=[Depends(_require_login)], openapi_url=None)


@app.exception_handler(TasaError)
def _explain(request: Request, error: TasaError) -> PlainTextResponse:
    return PlainTextResponse(str(error), 500)


@app.get("/")
def page(request: Request) -> HTMLResponse:
    return look_up(request, "")


@app.post("/")
def look_up(request: Request, user: Annotated[str, Form(max_length=1_000)] = "") -> HTMLResponse:
    """A form is posted so that the id stays out of the access log."""
    return HTMLResponse(Pipeline().overview(request.url.path.rstrip("/"), user.strip()))


@app.get("/report/{version}")
def report(version: int) -> FileResponse:
    return _file(Pipeline().reports_folder, f"{version}.html")


@app.get("/data-docs/{name:path}")
def data_docs(name: str) -> FileResponse:
    return _file(Pipeline().data_docs_folder, name)


def _file(folder: Path, name: str) -> FileResponse:
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()) or not path.is_file():
        raise HTTPException(404)
    # A stored page may load nothing, and run nothing with the viewer's Airflow login.
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return FileResponse(path, headers={"Content-Security-Policy": policy})


class Embeddings(AirflowPlugin):
    name = "tasa"
    fastapi_apps: ClassVar[list[Any]] = [{"app": app, "url_prefix": "/tasa", "name": "tasa"}]  # type: ignore[misc]
    external_views: ClassVar[list[Any]] = [  # type: ignore[misc]
        {"name": "Embeddings", "href": "/tasa/", "destination": "nav", "url_route": "embeddings"}
    ]
