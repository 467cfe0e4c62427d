import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = {"tasa": "tasa", "sql": "tasa/sql", "dags": "tasa/dags", "plugins": "tasa/plugins"}


def test_the_wheel_is_whole_and_runs_outside_the_checkout(tmp_path, log):
    source = tmp_path / "source"
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shipped = {
        f"{PACKAGES[f]}/{p.relative_to(source / f)}" for f in PACKAGES for p in (source / f).rglob("*") if p.is_file()
    }
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("tasa-*.whl")
    assert shipped - set(zipfile.ZipFile(wheel).namelist()) == set()

    # With -S the checkout's editable install is not seen; the dependencies are borrowed from this environment.
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "installed", wheel], check=True)
    environment = os.environ | {"PYTHONPATH": f"{tmp_path / 'installed'}:{sysconfig.get_path('purelib')}"}
    log.write_csv(tmp_path / "events.csv")
    (tmp_path / "tasa.yaml").write_text("evaluation: {tasks: {t: {category: shelf-0, days: 9}}}")
    done = subprocess.run(
        [sys.executable, "-S", "-m", "tasa", "run", "events.csv"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Embedded 120 users" in done.stdout
    assert list(tmp_path.glob(".tasa/reports/evaluations/1-*.html"))
