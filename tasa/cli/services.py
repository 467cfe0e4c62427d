"""The commands that start servers, and the demo."""

from typing import Annotated

from typer import Option

from tasa.config import Settings, changed
from tasa.reporting import console, terminal


def serve(
    settings: Settings,
    host: Annotated[str | None, Option(help="127.0.0.1 by default.")] = None,
    port: Annotated[int | None, Option(help="8000 by default.")] = None,
) -> None:
    """Serve the embeddings over HTTP."""
    import uvicorn

    from tasa.cli.launch.processes import require_free_port
    from tasa.serving.http import create_app

    service = changed(settings.service, host=host, port=port)
    require_free_port(service.host, service.port, "--port")
    app = create_app(settings)
    key = "set in `service.api_key`" if service.api_key else f"in {settings.home}/secrets/api-key"
    console.line(f"Serving on http://{service.host}:{service.port} (documented at /docs). The API key is {key}")
    # An access log would hold user ids.
    uvicorn.run(app, host=service.host, port=service.port, access_log=False, log_level="warning")


def up(
    settings: Settings,
    airflow_port: Annotated[int, Option()] = 8080,
    mlflow_port: Annotated[int, Option()] = 5000,
    port: Annotated[int | None, Option(help="Of the embedding service: 8000 by default.")] = None,
) -> None:
    """Start Airflow, MLflow and the embedding service on this machine, until Ctrl-C."""
    from tasa.cli.launch.up import Ports, run_stack

    run_stack(settings, Ports(airflow_port, mlflow_port, port or settings.service.port), console.line)


def demo(settings: Settings) -> None:
    """Run the three DAGs on public sample data, in the home ./.tasa-demo, and print the lift."""
    from tasa.cli.launch.demo import run_demo

    home, evaluation = run_demo(settings, console.line)
    console.line(f"To see these runs in Airflow and MLflow: tasa up --home {home}")
    terminal.evaluated(evaluation)
