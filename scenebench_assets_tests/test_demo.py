"""The demo as a new user runs it, and the manual's commands against it."""

import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pandas as pd
import pytest
from pydantic import ValidationError

from scenebench_assets import api
from scenebench_assets.commands.init import init_project
from scenebench_assets.config import settings_model
from scenebench_assets_tests.small_project import COMMAND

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
    assert "leaked" not in done.stderr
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


def test_the_manuals_settings_are_known(tmp_path):
    """Each is a part of a file, so required settings may be absent."""
    template = init_project(tmp_path)[0].read_text()
    for text in [*blocks("toml"), re.sub(r"(?m)^# ", "", template)]:
        try:
            settings_model().model_validate(tomllib.loads(text if "[" in text else f"[exec]\n{text}"))
        except ValidationError as error:
            for problem in error.errors():
                assert problem["type"] in ("missing", "value_error"), f"{text}{error}"
                assert "there is no setting" not in problem["msg"], f"{text}{error}"


@pytest.mark.slow
def test_the_manuals_commands_run(checkout, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(COMMAND).parent), prepend=":")
    for command in (line for code in blocks("sh") for line in code.splitlines()):
        if command.startswith("make "):
            # These install and then call `scenebench demo`, `scenebench ui` or pytest, which are all run elsewhere.
            assert f"\n{command.split()[1]}:" in (REPOSITORY / "Makefile").read_text()
            continue
        done = subprocess.run(command, shell=True, cwd=checkout, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    assert set(api.table(checkout / "data/demo", "visibility_labels")["source"]) == {"official"}
    assert api.table(checkout / "study", "wm_summary")["n_match"].tolist() == [32, 31, 27, 21]


@pytest.mark.slow
def test_the_manuals_programs_run(checkout):
    given = """import pandas as pd
sample = pd.read_parquet("data/demo/out/tables/audit_sample.parquet")
model_labels = pd.read_csv("data/demo/audit/screening.csv")
people_labels = pd.read_csv("data/demo/example_labels/audit/synthetic_review.csv")
"""
    programs = blocks("python")
    assert len(programs) >= 8
    for code in programs:
        done = subprocess.run([sys.executable, "-c", given + code], cwd=checkout, capture_output=True, text=True)
        assert done.returncode == 0, code + done.stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_table_fits_a_page_when_set_as_the_manual_says(checkout, tmp_path):
    demo, (example,) = checkout / "data/demo", blocks("latex")
    preamble, body = example.split("\n\n", 1)
    tables = [body.replace("/visibility_ablation", f"/{path.stem}") for path in demo.glob("out/paper/*.csv")]
    page = [r"\documentclass{article}\usepackage[margin=1in]{geometry}", preamble, r"\begin{document}"]
    (tmp_path / "paper.tex").write_text("\n".join([*page, "\\clearpage\n".join(tables), r"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", f"-output-directory={tmp_path}", tmp_path / "paper.tex"]
    done = subprocess.run(command, cwd=demo, capture_output=True, text=True, errors="replace")
    assert len(tables) >= 25 and done.returncode == 0, done.stdout[-2000:]
    assert not re.findall(r"(\w+)\.tex\)\s*Overfull .hbox", done.stdout)
