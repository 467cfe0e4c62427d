"""The manual's commands for a team's own Airflow, run as they stand on one with stock settings."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

MANUAL = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
LOOK = """
import json
from airflow import plugins_manager
from airflow.dag_processing.dagbag import DagBag
bag = DagBag()
plugins = [plugin["name"] for plugin in plugins_manager.get_plugin_info()]
print(json.dumps([sorted(bag.dags), bag.import_errors, "tasa" in plugins]))
"""


def test_the_dags_and_the_plugin_drop_in(tmp_path):
    commands = re.search(r"## Your own Airflow.*?```sh\n(.*?)```", MANUAL, re.DOTALL)[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")} | {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    how = {"env": environment, "cwd": tmp_path, "check": True, "text": True, "stdout": subprocess.PIPE}
    subprocess.run(["sh", "-ec", commands], **how)
    seen = json.loads(subprocess.run([sys.executable, "-c", LOOK], **how).stdout.splitlines()[-1])
    assert seen == [["tasa_daily_embed", "tasa_evaluate", "tasa_forget", "tasa_weekly_retrain"], {}, True]
