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
        context = browser.new_context(viewport={"width": 1400, "height": 1100}, color_scheme="null")
        context.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), lambda route: route.abort())
        yield context.new_page()
        browser.close()


def keep(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.wait_for_timeout(2_000)
        for kind, size in (("phone", {"width": 390, "height": 1700}), ("desktop", {"width": 1400, "height": 1700})):
            page.set_viewport_size(size)
            page.wait_for_timeout(500)
            page.screenshot(path=Path(folder, f"{name}-{kind}.png"))


def test_an_operators_first_day(site, log, page):
    site.configure(
        sources={"shop": {"paths": "../feed"}},
        evaluation={"tasks": {name: {"category": "shelf-0", "days": 9} for name in (MARKUP, "また買い物をする")}},
    )
    site.write(log, "feed/history.csv")
    site.write("who,timestamp,activity\nu,2024-01-02,a\n", "feed/renamed.csv")
    site.write(events_of(*((user(n), 59.9, MARKUP) for n in range(0, 120, 4))), "feed/markup.csv")
    ports = free_ports(3)
    airflow, mlflow, service = (f"http://127.0.0.1:{port}" for port in ports)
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
                assert "Your session has ended" in anonymous.get("/tasa/").text
                assert anonymous.post("/tasa/", data={"user": user(0)}).status_code == 401

            api = AirflowApi(ports[0], password)
            api.wait_for_dags()
            log_in_and_train(page, airflow, password, api)
            use_the_embeddings_page(page, airflow, api)
            mend_the_file(site, page, airflow, api)
            try_the_service(site, page, service)
            site.tasa("train")
            page.goto(re.search(rf"{mlflow}\S+", printed)[0])
            expect(page.get_by_text("Model training").first).to_be_visible()
            keep(page, "mlflow-start")
            compare_versions(page, airflow)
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
    training = api.outcome("tasa_weekly_retrain")
    assert training["state"] == "failed"  # for the renamed file
    page.goto(f"{airflow}/dags/tasa_weekly_retrain/runs/{training['dag_run_id']}/tasks/check_deliveries")
    expect(page.get_by_text("renamed.csv: there is no column").first).to_be_visible()
    expect(page.get_by_text("Traceback")).to_have_count(0)
    keep(page, "refusal-log")
    evaluation = api.outcome("tasa_evaluate")
    assert (evaluation["run_type"], evaluation["state"]) == ("asset_triggered", "success")
    page.goto(f"{airflow}/dags/tasa_evaluate/runs/{evaluation['dag_run_id']}/tasks/evaluate")
    expect(page.get_by_text("Can the vectors replace").first).to_be_visible()
    keep(page, "task-log")


def open_the_page(page, airflow):
    page.goto(airflow)
    page.get_by_role("link", name="Embeddings").click()


def use_the_embeddings_page(page, airflow, api):
    open_the_page(page, airflow)
    view = page.frame_locator("iframe")
    expect(view.get_by_text("The first model.")).to_be_visible()
    expect(view.locator("section").first).to_contain_text(re.compile("Needs attention.*renamed.csv", re.DOTALL))
    expect(view.get_by_text("The vectors are up to date")).to_have_count(0)
    expect(view.locator(".interval .zero")).to_have_count(2)
    view.get_by_label("User id").fill(user(0))
    view.get_by_role("button", name="Look up").click()
    expect(view.get_by_text(re.compile(r"Newest 15 of \d\d events"))).to_be_visible()
    expect(view.get_by_text(MARKUP).first).to_be_visible()
    expect(view.get_by_role("cell", name="person-")).to_have_count(10)
    keep(page, "plugin")
    view.get_by_role("link", name="Evaluation report").click()
    expect(view.get_by_role("heading", name="Should we use these embeddings?")).to_be_visible()
    keep(page, "report")

    open_the_page(page, airflow)
    view.get_by_role("link", name="Data Docs").click()
    view.get_by_role("row").filter(has_text="1 file not stored").get_by_role("link").click()
    expect(view.locator("section").first).to_contain_text("there is no column 'user_id'")
    expect(view.get_by_text("Passed.")).to_have_count(2)
    keep(page, "data-docs")
    view.get_by_role("link", name="Embeddings").click()
    expect(view.get_by_role("heading", name="Champion")).to_be_visible()
    assert api.http.get("/tasa/data-docs/index.html").headers["Cache-Control"] == "no-store"
    assert api.http.get("/tasa/data-docs/..%2F..%2Fformat.json").status_code == 404

    page.evaluate("localStorage.setItem('theme', 'dark')")  # Airflow's own switch, on a system that is light
    open_the_page(page, airflow)
    expect(view.locator("body")).to_have_css("background-color", "rgb(14, 19, 32)")
    keep(page, "plugin-dark")
    page.evaluate("localStorage.removeItem('theme')")


def mend_the_file(site, page, airflow, api):
    site.write(events_of(("u", 2, "a")), "feed/renamed.csv")
    run = api.outcome("tasa_weekly_retrain")["dag_run_id"]
    failed = {"dry_run": False, "only_failed": True, "dag_run_id": run}
    api.http.post("/api/v2/dags/tasa_weekly_retrain/clearTaskInstances", json=failed).raise_for_status()
    assert api.outcome("tasa_weekly_retrain")["state"] == "success"
    assert site.status()["refused"] == []


def try_the_service(site, page, service):
    page.goto(service)
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".auth-container input").fill((site.home / "secrets" / "api-key").read_text())
    page.locator(".auth-btn-wrapper .authorize").click()
    page.locator(".auth-btn-wrapper .btn-done").click()
    route = page.locator(".opblock").filter(has=page.locator("[data-path='/v1/similar']"))
    route.locator(".opblock-summary-control").click()
    expect(route.locator("textarea")).to_have_value(re.compile("person-"))
    route.get_by_role("button", name="Execute").click()
    expect(route.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")
    keep(page, "service")


def compare_versions(page, airflow):
    page.goto(airflow)
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="MLflow").click()
    page = opened.value
    expect(page.get_by_text("champion").first).to_be_visible()
    keep(page, "mlflow-versions")
    for version in (1, 2):
        page.get_by_role("row").filter(has_text=f"Version {version}").get_by_role("checkbox").check(force=True)
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.get_by_text("Comparing 2 Versions").first).to_be_visible()
    expect(page.get_by_text("fit_seconds").first).to_be_attached()
    keep(page, "mlflow-compare")
