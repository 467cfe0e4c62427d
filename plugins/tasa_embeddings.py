"""The Embeddings page in the Airflow UI. Whoever may see the daily DAG may see it."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import get_user
from airflow.plugins_manager import AirflowPlugin
from fastapi import Depends, FastAPI, Form, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse

from tasa import Pipeline, TasaError


def _require_login(user: Annotated[Any, Depends(get_user)]) -> None:
    """Airflow leaves a plugin's routes open unless they ask for its user."""
    if not get_auth_manager().is_authorized_dag(method="GET", details=DagDetails(id="tasa_daily_embed"), user=user):
        raise HTTPException(403)


app = FastAPI(dependencies=[Depends(_require_login)], openapi_url=None)


_REFUSALS = {
    401: "Your session has ended. Reload the page to log in again.",
    403: "This page is for those who may see the DAG tasa_daily_embed.",
    404: "There is no such page. Only the newest Data Docs are kept.",
}


@app.exception_handler(TasaError)
@app.exception_handler(HTTPException)
def _explain(request: Request, error: Exception) -> HTMLResponse:
    """Airflow answers 403 to a token that is no longer valid."""
    status = getattr(error, "status_code", 500)
    has_ended = status == 403 and "token" in str(error).lower()
    return HTMLResponse(Pipeline.message_page(_REFUSALS.get(401 if has_ended else status, str(error))), status)


@app.middleware("http")
async def _never_cached(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """A cached page would be out of date after the next run, and would still open after logging out."""
    response = await answer(request)
    response.headers["Cache-Control"] = "no-store"
    return response


@app.get("/")
def page(request: Request) -> HTMLResponse:
    return look_up(request, "")


@app.post("/")
def look_up(request: Request, user: Annotated[str, Form(max_length=1_000)] = "") -> HTMLResponse:
    """A form is posted so that the id stays out of the access log."""
    return HTMLResponse(Pipeline().overview(request.url.path.rstrip("/"), user.strip()))


@app.get("/report/{name}")
def report(name: str) -> FileResponse:
    return _file(Pipeline().reports_folder / "evaluations", f"{name}.html")


@app.get("/comparison")
def comparison() -> FileResponse:
    return _file(Pipeline().reports_folder / "comparison", "comparison.html")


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


_IN_THE_MENU = {"destination": "nav", "nav_top_level": True}


def _mlflow_link() -> list[dict[str, Any]]:
    """It stands in Airflow's menu, because the page's frame may open no other site."""
    try:
        address = Pipeline().settings.mlflow.versions_url
    except TasaError:  # the page will name the mistake
        return []
    return [{"name": "MLflow", "href": address, **_IN_THE_MENU}] if address else []


class Embeddings(AirflowPlugin):
    name = "tasa"
    fastapi_apps: ClassVar[list[Any]] = [{"app": app, "url_prefix": "/tasa", "name": "tasa"}]  # type: ignore[misc]
    external_views: ClassVar[list[Any]] = [  # type: ignore[misc]
        {"name": "Embeddings", "href": "/tasa/", "url_route": "embeddings", **_IN_THE_MENU},
        *_mlflow_link(),
    ]
