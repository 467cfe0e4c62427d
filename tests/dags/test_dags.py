"""Each DAG, run by a real Airflow."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tasa.cli.launch.local_airflow import AIRFLOW, airflow_environment
from tests.faults import CONTEXT
from tests.logs import assert_same_vectors, events_of, user

NOT_DUE = {"request_evaluation": "skipped"}
FEED = {"shop": {"paths": "../feed"}}
TASKS = {"tasks": {"shelf": {"category": "shelf-0", "days": 10}}}


@pytest.fixture(scope="module")
def database(new_site):
    site = new_site()
    for command in (["db", "migrate"], ["dags", "reserialize"]):
        subprocess.run([*AIRFLOW, *command], env=airflow_environment(site.settings), check=True, capture_output=True)
    return site.home / "airflow" / "airflow.db"


def _run_dag(environment, dag_id, conf, results):
    os.environ.update(environment)
    from airflow.dag_processing.dagbag import DagBag

    dag = DagBag().dags[dag_id]
    with open(f"{environment['AIRFLOW_HOME']}/{dag_id}.log", "w") as log:  # noqa: PTH123
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    run = dag.test(run_conf=conf, logical_date=None)
    results.put((str(run.state), {task.task_id: str(task.state) for task in run.get_task_instances()}))


class Airflow:
    def __init__(self, site, database):
        self.site = site
        self.environment = airflow_environment(site.settings)
        with (
            closing(sqlite3.connect(database)) as old,
            closing(sqlite3.connect(site.home / "airflow" / "airflow.db")) as new,
        ):
            old.backup(new)

    def start(self, dag_id, **conf):
        results = CONTEXT.SimpleQueue()
        process = CONTEXT.Process(target=_run_dag, args=(self.environment, dag_id, conf, results))
        process.start()

        def wait():
            process.join()
            assert process.exitcode == 0, self.log(dag_id)
            return results.get()

        return wait

    def run(self, dag_id, **conf):
        """The run's state, and the states of the tasks that did not succeed."""
        state, tasks = self.start(dag_id, **conf)()
        return state, {name: state for name, state in tasks.items() if state != "success"}

    def log(self, dag_id):
        return (self.site.home / "airflow" / f"{dag_id}.log").read_text()

    def champion_events(self):
        with closing(sqlite3.connect(self.site.home / "airflow" / "airflow.db")) as db:
            return db.execute("SELECT count(*) FROM asset_event").fetchone()[0]


def test_the_dags_parse_quickly_and_are_documented(site):
    script = """
import sys
from airflow.dag_processing.dagbag import DagBag
bag = DagBag()
assert not bag.import_errors, bag.import_errors
assert not {"torch", "mlflow", "great_expectations"} & set(sys.modules)
for dag in bag.dags.values():
    assert "tasa" in dag.tags and dag.doc_md and not dag.catchup
    assert all(bool(task.retries) != (task.task_id == "check_deliveries") for task in dag.tasks)
    assert all({"type", "title"} <= set(dag.params.get_param(name).schema) for name in dag.params)
print(*sorted(bag.dags))
"""
    result = subprocess.run(
        [sys.executable, "-c", script], env=airflow_environment(site.settings), capture_output=True, text=True
    )
    assert result.stdout.splitlines()[-1] == "tasa_daily_embed tasa_evaluate tasa_forget tasa_weekly_retrain", (
        result.stderr
    )


@pytest.mark.parametrize(("daily", "expected"), [("30 2 * * *", "30 2 * * *"), ("every day", "0 4 * * *")])
def test_schedules_are_a_setting_and_a_mistake_in_it_hides_no_dag(site, daily, expected):
    environment = airflow_environment(site.settings)
    site.configure(schedules={"daily": daily})
    script = "from tasa.dags.shared import schedule; print(schedule('daily').expression)"
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert result.stdout.splitlines()[-1] == expected


def test_the_dags_and_the_plugin_use_only_the_public_interface():
    root = Path(__file__).parents[2]
    code = "".join(path.read_text() for folder in ("dags", "plugins") for path in (root / folder).glob("*.py"))
    assert set(re.findall(r"(?:from|import) (tasa[\w.]*)", code)) == {"tasa", "tasa.dags.shared"}


def test_a_week_in_the_life(site, database, log):
    airflow = Airflow(site.configure(sources=FEED, evaluation=TASKS), database)
    site.write(log, "feed/history.csv")
    assert airflow.run("tasa_daily_embed") == ("success", {"embed": "skipped", **NOT_DUE})
    assert site.status()["events"] == len(log)

    assert airflow.run("tasa_weekly_retrain", model="tasa") == ("success", {})
    assert (site.status()["champion"]["model"], len(site.export()), airflow.champion_events()) == ("tasa", 120, 1)

    assert airflow.run("tasa_evaluate") == ("success", {"compare": "skipped"})
    assert site.status()["evaluation"]["tasks"][0]["task"] == "shelf"
    assert "Can the vectors replace" in airflow.log("tasa_evaluate")

    assert airflow.run("tasa_daily_embed") == ("success", NOT_DUE)
    assert site.status()["drift"][0]["users"] == 0

    site.write(events_of(("new", 61, "item-0-0")), "feed/today.csv")
    site.write("user_id,timestamp,activity\nx,never,y\n", "feed/broken.csv")
    assert airflow.run("tasa_daily_embed") == ("failed", {"check_deliveries": "failed", **NOT_DUE})
    assert "broken.csv: 1 of its 1 rows are unreadable" in airflow.log("tasa_daily_embed")
    assert site.client.get("new")["status"][0] == "ok"
    assert "great_expectations" not in airflow.log("tasa_daily_embed")

    assert airflow.run("tasa_forget", users_file=str(site.write(f"user_id\n{user(5)}\nx\n"))) == ("success", {})
    assert "erased 1 of 2 listed users" in airflow.log("tasa_forget")
    assert "Matched nobody: line 3." in airflow.log("tasa_forget")
    assert site.files_holding(user(5)) == []
    assert {path.parent.name for path in site.files_holding("person-")} == {"events", "embeddings"}


def test_a_silent_source_fails_the_daily_run(running, database):
    running.configure(sources={"default": {"paths": "../in", "max_silence_hours": 1e-5}})
    airflow = Airflow(running, database)
    assert airflow.run("tasa_daily_embed") == ("failed", {"check_sources_alive": "failed", **NOT_DUE})
    assert "default has brought nothing new" in airflow.log("tasa_daily_embed")


def test_runs_with_nothing_to_do_and_a_misspelt_parameter(running, database):
    airflow = Airflow(running, database)
    assert airflow.run("tasa_evaluate") == ("success", {"evaluate": "skipped", "compare": "skipped"})
    assert airflow.run("tasa_weekly_retrain", as_of="2024-02-01T00:00:00+00:00") == (
        "success",
        {"announce_champion": "skipped"},
    )
    assert airflow.champion_events() == 0
    assert airflow.run("tasa_daily_embed", ful=True)[0] == "failed"
    assert "Unknown parameters: ful" in airflow.log("tasa_daily_embed")


def test_a_model_is_tried_then_promoted_by_hand_and_the_daily_run_asks_for_its_evaluation(running, database):
    airflow = Airflow(running.configure(evaluation=TASKS), database)
    assert airflow.run("tasa_weekly_retrain", no_promote=True) == ("success", {"announce_champion": "skipped"})
    running.tasa("promote", 2)
    assert (airflow.run("tasa_daily_embed"), airflow.champion_events()) == (("success", {}), 1)


def test_the_daily_and_weekly_runs_overlap(running, database, log):
    airflow = Airflow(running.configure(sources=FEED), database)
    running.write(events_of(*((user(n), 61, "item-0-0") for n in range(9))), "feed/today.csv")
    runs = [airflow.start("tasa_weekly_retrain"), airflow.start("tasa_daily_embed")]
    assert [wait()[0] for wait in runs] == ["success", "success"]
    status, overlapped = running.status(), running.export()
    assert (status["events"], status["champion"]["version"], running.alias()) == (len(log) + 9, 2, 2)
    running.tasa("embed", "--full")
    assert_same_vectors(overlapped, running.export())


def test_the_evaluation_dag_compares_the_models_when_asked(running, database):
    comparison = {"models": ["seq2seq", "cbow"], "attrnn": False, "sizes": [4]}
    airflow = Airflow(running.configure(evaluation=TASKS, comparison=comparison), database)
    assert airflow.run("tasa_evaluate", compare=True) == ("success", {})
    assert all(words in airflow.log("tasa_evaluate") for words in ("ROUGE-w", "LR(seq2seq)", "SB+DR"))
    assert running.alias() == 1
