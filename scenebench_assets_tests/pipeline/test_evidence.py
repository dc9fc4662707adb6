"""A label counts only for the evidence that it judged, in each lane."""

import json
import os
import shutil
import time
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest

from scenebench_assets import api
from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest, file_digest
from scenebench_assets.core.files import write
from scenebench_assets.formats.video import write_video
from scenebench_assets_tests.audit import datasets
from scenebench_assets_tests.small_project import QUERIES, VISIBILITY
from scenebench_assets_tests.world_model import studies


def drop(root, lane, text, name="people.csv"):
    path = write(root / "labels" / lane / name, text)
    os.utime(path, (time.time() - 10,) * 2)
    return path


def run(root, select=None):
    """The number of labels that `labels_current` sets aside, by table."""
    result = api.run(root, select)
    assert result.ok, result.failed
    return {
        record.asset: int(record.message.split(" (first")[0].rsplit(" ", 1)[1])
        for record in result.failed
        if record.check == "labels_current"
    }


def exported(root, lane, column, answer):
    """The file that review mode gives for one answer throughout."""
    cases = next(section for section in api.run(root).outputs.sections if section.lane == lane).cases()
    rows = [case.key | case.evidence | {column: answer} for case in cases if case.to_review]
    return pd.DataFrame(rows).to_csv(index=False)


def film(small, episode, level):
    frame = np.full((32, 32, 3), level, np.uint8)
    write_video(small.root / f"episodes/house/e{episode}/cam.mp4", [frame], 10)


@pytest.fixture
def filmed(small):
    small.write("scenebench.toml", VISIBILITY + 'videos = "episodes/{episode_id}/cam.mp4"\n')
    for episode in range(QUERIES):
        film(small, episode, 20 * episode)
        with h5py.File(small.root / f"episodes/house/e{episode}/traj.h5", "a") as file:
            file["obs/extra/tracked_obj_pixels/cup/wrist"] = [0]
    return small


def source(small):
    return small.table("visibility_labels")["source"].iloc[0]


def test_visibility_labels_hold_for_one_camera_even_without_out(filmed):
    settings = (filmed.root / "scenebench.toml").read_text()
    filmed.drop(seen=6)
    assert run(filmed.root) == {} and filmed.n_seen() == 6

    shutil.rmtree(filmed.out)
    filmed.write("scenebench.toml", settings.replace('camera = "cam"', 'camera = "wrist"'))
    assert run(filmed.root) == {"visibility_labels": 8} and source(filmed) == "pixels"
    assert filmed.table("visibility_review")["unused"].count() == 8

    filmed.write("scenebench.toml", settings + "threshold_px = 7\n")
    assert run(filmed.root) == {} and filmed.n_seen() == 6


def test_a_label_outlasts_a_first_picture_and_an_encoder_but_not_another_picture(filmed):
    settings = (filmed.root / "scenebench.toml").read_text()
    filmed.write("scenebench.toml", VISIBILITY)
    drop(filmed.root, "visibility", exported(filmed.root, "visibility", "seen", "yes"))
    filmed.write("scenebench.toml", settings)
    assert run(filmed.root) == {} and source(filmed) == "official"

    # The export is made before the change, and first read after it.
    drop(filmed.root, "visibility", exported(filmed.root, "visibility", "seen", "yes"))
    film(filmed, 1, 22)
    film(filmed, 2, 200)
    assert run(filmed.root) == {"visibility_labels": 1} and source(filmed) == "pixels"
    drop(filmed.root, "visibility", exported(filmed.root, "visibility", "seen", "yes"), "again.csv")
    assert run(filmed.root) == {} and source(filmed) == "official"


def test_audit_labels_and_imported_screening_do_not_outlast_a_corrected_instruction(tmp_path):
    episodes = datasets.recordings(2)
    datasets.write_source(tmp_path, episodes=episodes)
    settings = '[audit]\nhorizon = 8\nscene_pairs = 0\nscreening = "model.csv"\n[audit.sources]\nset = "set"\n'
    write(tmp_path / "scenebench.toml", settings)
    rows = "".join(f"set,{episode},{start},atomic_suspect\n" for episode in (0, 1) for start in range(12))
    write(tmp_path / "model.csv", text := f"source,episode_index,start_frame,category\n{rows}")
    drop(tmp_path, "audit", text)
    assert run(tmp_path) == {}
    drop(tmp_path, "audit", exported(tmp_path, "audit", "category", "atomic_suspect"), "export.csv")

    shutil.rmtree(tmp_path / "set")
    datasets.write_source(tmp_path, episodes=[episodes[0], replace(episodes[1], task="stack the other block")])
    assert run(tmp_path) == {"audit_labels": 24, "audit_screening": 12}
    for name in ("audit_labels", "audit_screening"):
        assert api.table(tmp_path, name).dropna(subset="category")["episode_index"].tolist() == [0] * 12

    write(tmp_path / "model.csv", text.replace("1,11,atomic_suspect", "1,11,no_issue"))
    assert run(tmp_path) == {"audit_labels": 24, "audit_screening": 11}
    write(tmp_path / "model.csv", text.replace("category", "category,round").replace("suspect", "suspect,2"))
    assert run(tmp_path) == {"audit_labels": 24}


VERDICTS = "episode_id,n,verdict\ne0,1,match\ne1,1,match\n"
TO_VERDICTS = "*wm_review"


def predict(root, model):
    for episode in range(2):
        studies.save(root / f"predicted/e{episode}.mp4", studies.textured(5, seed=100 * model + episode))


@pytest.fixture
def judged(tmp_path):
    studies.write_episodes(tmp_path, 2, frames=studies.textured, length=5)
    backend = {"kind": "recorded", "videos": "predicted/{episode_id}.mp4"}
    studies.write_project(tmp_path, steps=4, chunk=4, n=[1], backend=backend)
    predict(tmp_path, model=1)
    drop(tmp_path, "world_model", VERDICTS)
    assert run(tmp_path, TO_VERDICTS) == {}
    return tmp_path


def verdicts(root):
    return studies.table(root, "wm_verdicts")["verdict"].fillna("").tolist()


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        (VERDICTS + "\n", "people.csv", ["", ""]),
        ("Verdict;N;Seed;Episode ID;Rater\r\nMatch;1;0;e1;Ana\r\nMatch;1;0;e0;Ana\r\n", "renamed.csv", ["", ""]),
        (VERDICTS.replace("e1,1,match", "e1,1,object_lost"), "people.csv", ["", "object_lost"]),
        ("episode_id,n,verdict,round\ne0,1,match,2\ne1,1,match,\n", "people.csv", ["match", ""]),
        ("episode_id,n,verdict,round\ne0,1,match,2\ne1,1,match,1\n", "people.csv", ["match", ""]),
    ],
)
def test_verdicts_count_for_the_next_model_only_where_a_row_was_judged_again(judged, text, name, expected):
    shutil.rmtree(judged / "out")
    (judged / "labels/world_model/people.csv").unlink()
    drop(judged, "world_model", text, name)
    predict(judged, model=2)
    assert run(judged, TO_VERDICTS) == {"wm_verdicts": expected.count("")}
    assert verdicts(judged) == expected


def test_going_back_to_a_model_finds_its_verdicts_and_deleting_the_ties_accepts_them_for_another(judged):
    for model, expected in ((2, ""), (1, "match"), (2, "")):
        predict(judged, model)
        run(judged, TO_VERDICTS)
        assert verdicts(judged) == [expected] * 2
    ties = write(judged / "labels/.ties/world_model.json", "<<<<<<< HEAD")
    refusal = next(record for record in api.run(judged, TO_VERDICTS).failed if record.severity == "error")
    assert "labels/.ties/world_model.json: this record" in refusal.message
    ties.unlink()
    assert run(judged, TO_VERDICTS) == {} and verdicts(judged) == ["match"] * 2


def test_the_ties_that_release_0_3_0_cached_are_taken_over(judged):
    rollouts = studies.table(judged, "wm_rollouts")["rollout"]
    shutil.rmtree(judged / "labels/.ties")
    key = digest(file_digest(judged / "labels/world_model/people.csv"))
    Cache(judged / "out/cache/wm_labels").put_json(key, {"1 0 e0": rollouts[0], "1 0 e1": "r0fanotherrollout"})
    for _ in range(2):
        assert run(judged, TO_VERDICTS) == {"wm_verdicts": 1} and verdicts(judged) == ["match", ""]
        shutil.rmtree(judged / "out")
    assert json.loads((judged / "labels/.ties/world_model.json").read_text())["format"] == 1
