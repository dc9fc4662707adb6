"""The demo as a new user runs it, and the manual's commands against it."""

import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pandas as pd
import pytest

from scenebench_assets import api
from scenebench_assets_tests.graph.small_project import COMMAND

REPOSITORY = Path(__file__).parents[1]
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(language):
    return [code for page in PAGES for code in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A folder laid out as the repository is after `make demo`."""
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(REPOSITORY / "data/wm_study", folder / "data/wm_study")
    done = subprocess.run([COMMAND, "demo"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and "Synthetic data" in done.stdout, done.stdout + done.stderr
    (folder / "my-project").symlink_to(folder / "data/demo")
    return folder


def test_the_references_are_current():
    for name, text in runpy.run_path(str(REPOSITORY / "docs/reference.py"))["pages"]().items():
        assert (REPOSITORY / "docs" / name).read_text() == text, "run `make docs`"


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_tables(checkout, tmp_path):
    from distributed import LocalCluster

    local, shared = checkout / "data/demo", tmp_path / "shared"
    shutil.copytree(local, shared, ignore=shutil.ignore_patterns("out"))
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, ThreadPoolExecutor(1) as background:
        with (shared / "scenebench.toml").open("a") as settings:
            settings.write(f'\n[compute]\nscheduler = "{cluster.scheduler_address}"\n')
        run = background.submit(subprocess.run, [COMMAND, "run", shared], capture_output=True, text=True)
        busy = []
        while not busy and not run.done():
            wait([run], timeout=0.005)
            busy = [address for address, worker in list(cluster.scheduler.workers.items()) if worker.processing]
        (victim,) = (nanny for nanny in cluster.workers.values() if nanny.worker_address in busy[:1])
        os.kill(victim.pid, signal.SIGKILL)
        assert run.result().returncode == 0, run.result().stdout
        assert busy[0] not in cluster.scheduler.workers
    for path in (local / "out/tables").glob("*.parquet"):
        ours, theirs = pd.read_parquet(path), pd.read_parquet(shared / "out/tables" / path.name)
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-4, obj=path.stem)


@pytest.mark.slow
def test_the_manuals_commands_run(checkout, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(COMMAND).parent), prepend=":")
    lines = [line for code in blocks("sh") for line in code.splitlines()]
    # `make` is what CI itself runs, and the UI has its own tests.
    commands = [line for line in lines if line.startswith(("scenebench ", "cp ")) and "scenebench ui" not in line]
    assert len(commands) >= 6
    for command in commands:
        done = subprocess.run(command, shell=True, cwd=checkout, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    assert set(api.table(checkout / "data/demo", "visibility_labels")["source"]) == {"official"}


@pytest.mark.slow
def test_the_manuals_programs_run(checkout):
    """Those that stand alone: the others take the reader's own frames."""
    programs = [code for code in blocks("python") if "print(" in code or "@lane.table" in code]
    assert len(programs) >= 4
    for code in programs:
        done = subprocess.run([sys.executable, "-c", code], cwd=checkout, capture_output=True, text=True)
        assert done.returncode == 0, code + done.stderr
