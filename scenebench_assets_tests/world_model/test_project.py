"""The lane from a `scenebench.toml` to the report."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from scenebench_assets.config import load_project
from scenebench_assets.core.files import write
from scenebench_assets.demo.scene import Scene, Thing
from scenebench_assets.pipeline.published import Published
from scenebench_assets.world_model.demo import toy_model
from scenebench_assets.world_model.footage import composite
from scenebench_assets.world_model.report import section
from scenebench_assets_tests.models.judge_double import JudgeDouble
from scenebench_assets_tests.models.lpips_package import reference
from scenebench_assets_tests.videos import read_frames
from scenebench_assets_tests.world_model.small_models import follow
from scenebench_assets_tests.world_model.studies import (
    numbered,
    python,
    save,
    table,
    write_episodes,
    write_project,
)

STUDY = Path(__file__).parents[2] / "data" / "wm_study"


def published(root, names=None):
    store = load_project(root).store
    return Published(root, {name: store.provenance(name) for name in names or store.names()})


def problems(result):
    return {(record.asset, record.check) for record in result.checks if not record.passed}


def test_dropped_verdicts_are_summarized_without_a_backend(tmp_path, run_project):
    write(tmp_path / "scenebench.toml", '[world_model]\nepisodes = "episodes.csv"\n')
    shutil.copy(STUDY / "episodes.csv", tmp_path)
    assert run_project(tmp_path).ok and "has a verdict yet" in section(published(tmp_path)).findings[0]
    write(tmp_path / "labels/world_model/verdicts.csv", (STUDY / "verdicts.csv").read_bytes())
    assert run_project(tmp_path).ok and table(tmp_path, "wm_summary")["n_match"].tolist() == [32, 31, 27, 21]
    content = section(published(tmp_path))
    assert "undecided: at 1.07 s" in content.findings[0] and "about 35 episodes" in content.findings[0]
    assert r"\sbWorldModelTrustedHorizonS}{undecided}" in (tmp_path / "out/paper/numbers.tex").read_text()


@pytest.mark.slow
def test_a_real_prediction_is_scored_against_persistence(tmp_path, run_project, shared_data):
    write(tmp_path / "episodes.csv", f"episode_id,success,video\nrt1,true,{shared_data}/rt1_pair/real.mp4\n")
    backend = {"kind": "recorded", "videos": shared_data / "rt1_pair/predicted.mp4"}
    settings = {"n": [1], "chunk": 85, "steps": 85, "fps": 5, "lpips_net": "vgg", "view": [128, 96, 32, 32]}
    assert run_project(write_project(tmp_path, backend=backend, **settings)).ok
    metrics = table(tmp_path, "wm_frame_metrics")
    real, predicted = (
        [frame[96:128, 128:160] for frame in read_frames(shared_data / "rt1_pair" / name)]
        for name in ("real.mp4", "predicted.mp4")
    )
    lpips = reference("vgg")
    assert metrics["step"].tolist() == list(range(1, 86))
    for row in metrics[::12].itertuples():
        expected = lpips(real[row.step], predicted[row.step]), lpips(real[row.step], real[0])
        assert (row.lpips, row.lpips_persistence) == pytest.approx(expected, abs=5e-5)


def test_a_real_prediction_has_its_known_psnr(tmp_path, run_project, shared_data, alexnet):
    write(tmp_path / "episodes.csv", f"episode_id,success,video\nrt1,true,{shared_data}/rt1_pair/real.mp4\n")
    backend = {"kind": "recorded", "videos": shared_data / "rt1_pair/predicted.mp4"}
    write_project(tmp_path, backend=backend, n=[8], chunk=16, steps=85, fps=5, lpips_weights=alexnet)
    assert not problems(run_project(tmp_path, "+wm_frame_metrics"))
    assert table(tmp_path, "wm_frame_metrics")[["psnr", "psnr_persistence"]].mean().round(1).tolist() == [25.6, 19.8]
    assert run_project(tmp_path).ok
    content = section(published(tmp_path))
    assert content.findings[0].startswith("On LPIPS-AlexNet") and "has a verdict yet" in content.findings[1]
    assert "gripper" not in next(block.caption for block in content.blocks if block.name == "wm_videos")


@pytest.mark.slow
def test_every_table_and_the_report_then_a_drop_that_never_imports_torch(tmp_path, run_project, alexnet, calls):
    write_episodes(
        tmp_path, 2, length=5, task="<b>stack</b>", actions=lambda one: [[step, one / 4] for step in range(4)]
    )
    with JudgeDouble(lambda _: {"reason": "alike", "verdict": "match"}) as double:
        settings = {"steps": 4, "n": [1, 2], "seeds": [0, 1], "control": True, "judge": double.settings()}
        result = run_project(write_project(tmp_path, lpips_weights=alexnet, backend=python(follow), **settings))
    assert result.ok and problems(result) == {("wm_control", "listens_to_actions")}
    tables = published(tmp_path)
    content, verdicts = section(tables), table(tmp_path, "wm_verdicts")
    assert {"wm_summary", "wm_horizon_curve", "wm_grid", "wm_videos", "wm_control", "wm_seeds"} <= {
        block.name for block in content.blocks
    }
    for name in tables.provenance:
        assert section(published(tmp_path, set(tables.provenance) - {name})).findings
        assert str(tmp_path) not in table(tmp_path, name).to_csv()
    cases = content.cases()
    assert [case.key for case in cases] == verdicts[["episode_id", "n", "seed", "rollout"]].to_dict("records")
    videos = table(tmp_path, "wm_videos").set_index("episode_id")["seed_videos"]
    assert [(case.more_media[0].path, case.more_media[0].enlarged) for case in cases] == [
        (tmp_path / videos[case.key["episode_id"]][case.key["seed"]], (0, case.key["n"])) for case in cases
    ]
    assert len({case.id for case in cases}) == 8 and all(case.texts == {"Task": "<b>stack</b>"} for case in cases)
    assert all(media.path.is_file() and len(media.path.stem) == 20 for case in cases for media in case.media)

    write(tmp_path / "labels/world_model/mine.csv", verdicts[:1].assign(verdict="object_lost").to_csv(index=False))
    drop = "import sys; from scenebench_assets.config import load_project; from scenebench_assets.graph.run import *; "
    drop += "assert materialize(load_project(sys.argv[1]), None).ok and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", drop, tmp_path], check=True, cwd=Path(__file__).parents[2])
    assert table(tmp_path, "wm_summary")[["source", "n_match"]].to_numpy().tolist() == [["mixed", 3], ["judge", 4]]


def test_a_rerun_notices_a_changed_video_and_mends_a_damaged_chunk(tmp_path, run_project, alexnet, calls):
    write_episodes(tmp_path, 2, length=5)
    write_project(tmp_path, steps=4, n=[2], lpips_weights=alexnet, backend=python(follow))
    write(tmp_path / "labels/world_model/v.csv", "episode_id,n,verdict\ne0,2,match\ne1,2,match\n")
    assert not problems(run_project(tmp_path)) and len(calls) == 4
    for chunk in (tmp_path / "out/cache/wm_chunks").rglob("*.gz"):
        chunk.write_bytes(b"")
    shutil.rmtree(tmp_path / "out/cache/wm_metrics")
    (tmp_path / "out/tables/wm_frame_metrics.parquet").unlink()
    assert not problems(run_project(tmp_path)) and len(calls) == 4 + 1 + 4
    save(tmp_path / "real/e1.mp4", numbered(5, episode=50))
    assert problems(run_project(tmp_path)) == {("wm_verdicts", "labels_current"), ("wm_verdicts", "all_judged")}
    assert len(calls) == 9 + 1 + 2 and len(list((tmp_path / "out/report/media/wm_videos").iterdir())) == 2


def test_when_every_rollout_fails_the_run_fails_and_still_reports(tmp_path, run_project):
    write_episodes(tmp_path, 2)
    backend = {"kind": "recorded", "videos": "predicted/{episode_id}_{n}_{seed}.mp4"}
    result = run_project(write_project(tmp_path, n=[1], seeds=[0, 1], backend=backend))
    assert not result.ok and problems(result) == {("wm_rollouts", "complete")}
    assert table(tmp_path, "wm_summary")["n_failed"].item() == 4 and (tmp_path / "out/report/index.html").is_file()


def test_the_toy_model_reads_its_frame_and_follows_its_actions():
    things = (Thing("red cube", "cube", "red", (0.44, -0.16, 0)), Thing("green bowl", "bowl", "green", (0.57, 0.08, 0)))
    frame = composite(toy_model.views(Scene(things, toy_model.STYLE)), toy_model.WIDTH)
    for closed, expected in ((1, (0.34, 0.1)), (0, (0.44, -0.16))):
        grasp = np.array(things[0].grasp)
        actions = np.array(
            [[*grasp, 0, 0, 0, closed], [*grasp, -0.1, 0.26, 0, closed], [0.34, 0.1, 0.02, 0, 0, 0.2, 0]]
        )
        seen = toy_model.perceive(toy_model.predict(frame, actions, 0)[-1], np.zeros(3), closed=False)
        assert seen["red cube"].position[:2] == pytest.approx(expected, abs=0.03) and len(seen.things) == 2
