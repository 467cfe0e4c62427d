"""Airflow's REST API, as an operator's script would use it."""

import time

import httpx


class AirflowApi:
    def __init__(self, port, password, user="admin"):
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        token = self.http.post("/auth/token", json={"username": user, "password": password}).json()["access_token"]
        self.http.headers["Authorization"] = f"Bearer {token}"

    def wait_for_dags(self):
        eventually(lambda: self.http.get("/api/v2/dags").json()["total_entries"] == 4)

    def trigger(self, dag_id):
        self.http.post(f"/api/v2/dags/{dag_id}/dagRuns", json={"logical_date": None}).raise_for_status()

    def pause(self, dag_id, paused=True):
        self.http.patch(f"/api/v2/dags/{dag_id}", json={"is_paused": paused}).raise_for_status()

    def outcome(self, dag_id, scheduled=False):
        """The first triggered, or scheduled, run of this DAG, once it has ended."""

        def ended():
            runs = self.http.get(f"/api/v2/dags/{dag_id}/dagRuns").json()["dag_runs"]
            runs = [run for run in runs if (run["run_type"] == "scheduled") == scheduled][:1]
            return runs and all(run["state"] in ("success", "failed") for run in runs) and runs

        (run,) = eventually(ended)
        return run


def eventually(look, seconds=400):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(1)
    return found
