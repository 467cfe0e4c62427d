"""`tasa up`, used through a real browser. Set SCREENSHOTS to a folder to keep pictures of each page."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.deployment.airflow_api import AirflowApi
from tests.logs import events_of, user
from tests.servers import free_ports

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
MARKUP = "<script>document.title='hacked'</script> $x^$"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1400, "height": 1100})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), lambda route: route.abort())
        yield page
        browser.close()


def keep(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.wait_for_timeout(2_000)
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def test_an_operators_first_day(site, log, page):
    site.configure(
        sources={"shop": {"paths": "../feed"}}, evaluation={"tasks": {MARKUP: {"category": "shelf-0", "days": 9}}}
    )
    site.write(log, "feed/history.csv")
    site.write(events_of(*((user(n), 59.9, MARKUP) for n in range(0, 120, 4))), "feed/markup.csv")
    ports = free_ports(3)
    airflow, mlflow, _ = (f"http://127.0.0.1:{port}" for port in ports)
    options = [f"--{name}={port}" for name, port in zip(("airflow-port", "mlflow-port", "port"), ports, strict=True)]
    with subprocess.Popen(
        [sys.executable, "-m", "tasa", "up", "--home", site.home, *options], stdout=subprocess.PIPE, text=True
    ) as up:
        try:
            printed = "".join(up.stdout.readline() for _ in range(5))
            password = re.search(r"user admin, password (\w+)", printed)[1]
            assert all(f"127.0.0.1:{port}" in printed for port in ports)
            children = psutil.Process(up.pid).children(recursive=True)
            listening = [
                c for c in psutil.net_connections() if c.status == "LISTEN" and c.pid in {p.pid for p in children}
            ]
            assert {(c.laddr.ip, c.laddr.port) for c in listening} == {("127.0.0.1", port) for port in ports}

            with httpx.Client(base_url=airflow, trust_env=False) as anonymous:
                for path in ("/tasa/", "/tasa/report/1", "/tasa/data-docs/index.html", "/api/v2/dags"):
                    assert anonymous.get(path).status_code == 401
                assert anonymous.post("/tasa/", data={"user": user(0)}).status_code == 401

            api = AirflowApi(ports[0], password)
            api.wait_for_dags()
            log_in_and_train(page, airflow, password, api)
            use_the_embeddings_page(page, airflow, api)
            site.tasa("train")
            compare_versions(page, mlflow)
            children = psutil.Process(up.pid).children(recursive=True)
        finally:
            up.send_signal(signal.SIGINT)
        assert (up.wait(60), up.stdout.read()) == (0, "Stopping…\nStopped.\n")
    assert [p for p in psutil.wait_procs(children, 5)[1] if p.status() != psutil.STATUS_ZOMBIE] == []
    assert {path.parent.name for path in site.files_holding("person-")} == {"events", "embeddings"}


def log_in_and_train(page, airflow, password, api):
    page.goto(airflow)
    page.locator("input[name=username]").fill("admin")
    page.locator("input[name=password]").fill(password)
    page.locator("button[type=submit]").click()
    page.get_by_role("link", name="Embeddings").click()
    expect(page.frame_locator("iframe").get_by_text("There are no embeddings yet")).to_be_visible()
    keep(page, "plugin-empty")

    page.goto(f"{airflow}/dags/tasa_weekly_retrain")
    page.get_by_role("button", name="Trigger").first.click()
    expect(page.get_by_role("dialog").get_by_text("From scratch")).to_be_visible()
    keep(page, "trigger-form")
    page.get_by_role("dialog").get_by_role("button", name="Trigger").click()
    assert api.outcome("tasa_weekly_retrain")["state"] == "success"
    evaluation = api.outcome("tasa_evaluate")
    assert (evaluation["run_type"], evaluation["state"]) == ("asset_triggered", "success")
    page.goto(f"{airflow}/dags/tasa_evaluate/runs/{evaluation['dag_run_id']}/tasks/evaluate")
    expect(page.get_by_text("AUC without").first).to_be_visible()
    keep(page, "task-log")


def use_the_embeddings_page(page, airflow, api):
    page.get_by_role("link", name="Embeddings").click()
    view = page.frame_locator("iframe")
    expect(view.get_by_text("The first model.")).to_be_visible()
    view.get_by_label("User id").fill(user(0))
    view.get_by_role("button", name="Look up").click()
    expect(view.get_by_text(MARKUP)).to_be_visible()
    expect(view.get_by_role("cell", name="person-")).to_have_count(10)
    keep(page, "plugin")
    view.get_by_role("link", name="Evaluation report").click()
    expect(view.get_by_role("heading", name="Should we use these embeddings?")).to_be_visible()
    page.goto(f"{airflow}/tasa/data-docs/index.html")
    page.get_by_role("row").filter(has_text="Every file passed").get_by_role("link").click()
    expect(page.get_by_text("Each file can be read to its end")).to_be_visible()
    keep(page, "data-docs")
    assert api.http.get("/tasa/data-docs/..%2F..%2Fgreat_expectations.yml").status_code == 404


def compare_versions(page, mlflow):
    page.goto(f"{mlflow}/#/models/tasa")
    expect(page.get_by_text("champion").first).to_be_visible()
    keep(page, "mlflow-versions")
    for version in (1, 2):
        page.get_by_role("row").filter(has_text=f"Version {version}").get_by_role("checkbox").check(force=True)
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.get_by_text("Comparing 2 Versions").first).to_be_visible()
    expect(page.get_by_text("fit_seconds").first).to_be_attached()
    keep(page, "mlflow-compare")
