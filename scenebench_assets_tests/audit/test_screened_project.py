"""The model side of the audit through the graph, as far as the report's section."""

import gzip
import json
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scenebench_assets.audit.report import section
from scenebench_assets.config import load_project
from scenebench_assets.core.errors import InputError
from scenebench_assets.demo.lerobot import Recording, write_lerobot
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.published import published
from scenebench_assets_tests.audit.test_screening import by_text
from scenebench_assets_tests.models.judge_double import JudgeDouble

KEY = "sk-test-0123456789abcdef"
TASKS = ["lift the cup", "lift the wrong thing", "lift the pan"]


def configure(root, double=None, **settings):
    sections = {
        "audit": {"sample_size": 24, "recheck_size": 12, "horizon": 16, "scene_pairs": 0} | settings,
        "audit.sources": {"kitchen": "kitchen"},
        **({"audit.judge": double.settings(api_key_env="JUDGE_KEY", concurrency=1)} if double else {}),
    }
    with (root / "scenebench.toml").open("w") as file:
        for name, given in sections.items():
            print(f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in given.items()), sep="\n", file=file)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    frames = [np.full((32, 48, 3), 5 * frame, np.uint8) for frame in range(46)]
    state = np.linspace([0, 1], [1, 3], 46, dtype=np.float32)
    recordings = [Recording(task, {"observation.state": state}, {"observation.images.top": frames}) for task in TASKS]
    write_lerobot(tmp_path / "kitchen", "v3.0", recordings, 10)
    return tmp_path


def tables_of(root):
    return published(Freshness(load_project(root)))


def said(root):
    return " ".join(section(tables_of(root)).findings)


def test_from_the_judge_and_a_label_drop_to_the_report(root, run_project):
    with JudgeDouble(lambda asked: by_text(asked) | {"reason": f"I was sent {asked.authorization}"}) as double:
        configure(root, double)
        assert run_project(root).ok
        tables, asked = tables_of(root), len(double.asked)
        cases = section(tables).cases()
        queue = sorted((case for case in cases if case.to_review), key=lambda case: case.review_rank)
        labels = pd.DataFrame([case.key | {"category": "no_issue"} for case in queue[:10]])
        (root / "labels/audit").mkdir(parents=True, exist_ok=True)
        labels.to_csv(root / "labels/audit/mine.csv", index=False)
        assert run_project(root).ok and len(double.asked) == asked

    sample = tables["audit_sample"]
    wrong = sample["episode_index"] == 1
    assert asked == 24 + (wrong | sample["is_recheck"]).sum()
    assert f"calls {wrong.sum()} of 24 sampled windows suspect" in said(root)
    assert "agrees with itself on 12 of 12 random recheck windows" in said(root)
    assert "By people's labels on 10 random windows, 0.0%" in said(root)
    # Nine faulty windows of 90 would all be missed 5.2% of the time.
    assert "at most 10.0% of all 90 windows" in said(root)
    assert (len(cases), len(queue)) == (24, 12)
    suspect = cases[wrong.idxmax()]
    assert suspect.media[0].path.is_file() and len(suspect.texts) == 3 and len(suspect.curves) == 2
    assert suspect.details["Model's recheck"].startswith("atomic_suspect: I was sent Bearer [key]")
    for path in filter(Path.is_file, (root / "out").rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert KEY.encode() not in content, path

    everything = tables_of(root)
    for absent in everything.provenance:
        rest = {name: record for name, record in everything.provenance.items() if name != absent}
        without = section(replace(everything, provenance=rest))
        assert without.findings and len(without.cases()) == (0 if absent == "audit_sample" else 24)


def test_without_a_model_the_rest_runs_and_says_not_screened(root, run_project):
    configure(root)
    assert run_project(root).ok
    assert "not screened" in said(root)
    assert {case.facets["Machine label"] for case in section(tables_of(root)).cases()} == {"not screened"}

    configure(root, seed=1)
    assert run_project(root, "audit_sample").ok
    assert not any(case.to_review or case.media for case in section(tables_of(root)).cases())


def test_a_source_without_video_is_reported_and_crashes_nothing(root, run_project):
    next(root.rglob("*.mp4")).unlink()
    with JudgeDouble(by_text) as double:
        configure(root, double, scene_pairs=5, scene_encoder="kitchen")
        result = run_project(root)
    assert {check.check for check in result.failed if check.severity == "error"} == {"no_errors", "model_answered"}
    assert "24 of 24 sampled windows have an alignment fault" in said(root) and not double.asked
    assert "missing_camera" in section(tables_of(root)).cases()[0].details["What was found"]


def test_a_judge_and_a_screening_file_cannot_both_be_set(root):
    configure(root, JudgeDouble(by_text, port=1), screening="screen.csv")
    with pytest.raises(InputError, match="not both"):
        load_project(root)


@pytest.mark.slow
def test_a_killed_run_repeats_only_the_request_that_was_under_way(root, run_project):
    reached, killed = threading.Event(), threading.Event()

    def answer(asked):
        if len(double.asked) == 10:
            reached.set()
            killed.wait(60)
        return by_text(asked)

    with JudgeDouble(answer) as double:
        configure(root, double)
        command = [Path(sys.executable).with_name("scenebench"), "run", root]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
            reached.wait(200)
            run.kill()
            assert "Screening will make 36 requests" in run.stdout.read()
        killed.set()
        assert run_project(root).ok
    assert len(double.asked) == len({json.dumps(asked.body) for asked in double.asked}) + 1
    assert set(tables_of(root)["audit_screening"]["status"]) == {"judged"}


@pytest.mark.slow
def test_cached_embeddings_need_no_torch(root, run_project):
    configure(root, scene_pairs=5, scene_px=56)
    assert run_project(root).ok
    configure(root, scene_pairs=7, scene_px=56)
    script = (
        "import sys, scenebench_assets.api as api; assert api.run(sys.argv[1]).ok; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, root], check=True)
    assert "The 7 most similar pairs" in said(root) and "not counterfactuals" in said(root)
