"""Running a command in a process of its own, which can be killed or given a full disk."""

import multiprocessing
import os
import resource
import signal
from functools import wraps
from pathlib import Path

from deltalake import DeltaTable

from tasa.registry.tracking import Tracker
from tasa.store.delta import Writer

# Each child starts from a process that has already paid for the slow imports.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "tests.logs",
        "tasa.pipeline.train",
        "tasa.pipeline.ingest",
        "great_expectations",
        "torch._dynamo",
        "mlflow.store.tracking.sqlalchemy_store",
    ]
)
COMMIT_POINTS = [
    (Path, "replace"),
    (Path, "rename"),
    (Writer, "write"),
    (DeltaTable, "create_write_transaction"),
    (DeltaTable, "vacuum"),
    *((Tracker, name) for name in ("start", "register", "describe", "set_champion", "finish")),
]


class Child:
    def __init__(self, site, *arguments, kill_after=None, disk_bytes=None):
        self._results = CONTEXT.SimpleQueue()
        self.process = CONTEXT.Process(
            target=_run, args=(dict(os.environ), site, arguments, kill_after, disk_bytes, self._results)
        )
        self.process.start()

    def result(self):
        """None if it was killed."""
        self.process.join()
        if self.process.exitcode == -signal.SIGKILL:
            return None
        assert self.process.exitcode == 0, "the command ended in a traceback"
        return self._results.get()


def _run(environment, site, arguments, kill_after, disk_bytes, results):
    os.environ.clear()
    os.environ.update(environment)
    passed = 0

    def fatal(function):
        @wraps(function)
        def counted(*args, **kwargs):
            nonlocal passed
            result = function(*args, **kwargs)
            if (passed := passed + 1) == kill_after:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return counted

    for owner, name in COMMIT_POINTS:
        setattr(owner, name, fatal(getattr(owner, name)))
    if disk_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (disk_bytes, disk_bytes))
    results.put(site.attempt(*arguments))
