import json

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.video import write_video
from scenebench_assets.models.cosmos import Cosmos
from scenebench_assets.world_model import wm_episodes, wm_rollouts, wm_videos
from scenebench_assets.world_model.backends import model_of
from scenebench_assets.world_model.calls import Request
from scenebench_assets.world_model.footage import encode_losslessly
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.study import rows
from scenebench_assets_tests.models.cosmos_double import CosmosDouble
from scenebench_assets_tests.videos import read_frames
from scenebench_assets_tests.world_model.studies import episodes_of, failed, numbered, rolled_out, study, write_episodes

pytestmark = pytest.mark.slow
STILL = [0, 0.08, 0.02, 1, 0, 0, 0, 1, -0.04, 1]


def composites(count, episode):
    frames = np.array(numbered(count, episode, (540, 640)))
    frames[:, 360:, :, 1] = 200
    return list(frames)


@pytest.fixture(scope="module")
def examined(tmp_path_factory):
    """Three episodes of two chunks, read once."""
    root = tmp_path_factory.mktemp("cosmos") / "project"
    write_episodes(root, 3, composites, 33, lambda _: [STILL] * 32)
    with CosmosDouble() as server:
        episodes = episodes_of(study(root, chunk=16, steps=32, backend=server.settings()))
    return episodes.assign(videos=[[str(root / path) for path in paths] for paths in episodes["videos"]])


def roll(root, server, episodes, steps=16, **backend):
    served = study(root, chunk=16, steps=steps, n=[2], backend=server.settings(**backend))
    return served, wm_rollouts(served, episodes.assign(actions=episodes["actions"].str[: 10 * steps]))


def test_a_chunk_is_chained_on_frame_16_and_the_truth_is_cut_to_528_rows(tmp_path, examined):
    with CosmosDouble() as server:
        served, built = roll(tmp_path, server, examined[:1], steps=32)
    assert not server.refusals and not failed(built) and not server.jobs
    rollout, (first, second) = rows(built.frame)[0], server.submitted
    frames = list(predicted_frames(served, rollout))
    assert len(frames) == 32 and rollout.height_px == 528
    assert np.array_equal(frames[-1], composites(1, 0)[0][:528]) and np.array_equal(second.image, frames[15])
    assert first.fields["fps"] == "15" and "guardrails" not in first.extra


def test_concurrency_is_bounded_and_a_cached_run_needs_no_server(tmp_path, examined):
    with CosmosDouble() as server:
        first = roll(tmp_path, server, examined, concurrency=2, guardrails=False)[1]
    assert len(server.submitted) == 3 and server.most_open <= 2
    assert server.submitted[0].extra["guardrails"] is False
    with CosmosDouble() as moved:
        assert roll(tmp_path, moved, examined, guardrails=False, on_new_url="keep")[1].frame.equals(first.frame)
    assert not moved.submitted


def test_another_server_is_asked_only_once_the_settings_say_so(tmp_path, examined):
    with CosmosDouble() as first, CosmosDouble() as second:
        chunks = roll(tmp_path, first, examined[:1])[1].frame["chunks"].item()
        with pytest.raises(InputError, match=r"\[world_model.backend\] `url` .* `on_new_url"):
            roll(tmp_path, second, examined[:2])
        assert not second.submitted
        assert roll(tmp_path, second, examined[:1], on_new_url="ask_again")[1].frame["chunks"].item() != chunks
        roll(tmp_path, second, examined[:1])
        assert roll(tmp_path, first, examined[:1])[1].frame["chunks"].item() == chunks
    assert len(first.submitted) == len(second.submitted) == 1


def test_the_first_servers_chunks_keep_the_identity_that_release_8b95c82_gave_them(tmp_path):
    with CosmosDouble() as server, model_of(study(tmp_path, chunk=16, backend=server.settings())) as model:
        assert model.identity == "defff50870f03f64a1a5c783a432d8478cd1b27ce57efaa9ff98948b5d9dfe1e"


@pytest.mark.parametrize(
    ("trouble", "jobs"),
    [({"fates": [500, "forgotten"]}, 3), ({"fates": ["stuck"]}, 2), ({"hiccups": [429, 500, 0, 503]}, 1)],
)
def test_failed_forgotten_and_stuck_jobs_and_a_busy_server_are_tried_again(tmp_path, examined, trouble, jobs):
    with CosmosDouble(**trouble) as server:
        built = roll(tmp_path, server, examined[:1], job_timeout_s=0.7)[1]
    assert not failed(built) and len(server.submitted) == jobs and not server.jobs


@pytest.mark.parametrize(
    ("fates", "problem"),
    [
        ([400], "the job failed: the engine said no"),
        ([500] * 3, "the job failed: the engine said no"),
        ([b"<html>"], "not a whole MP4"),
        ([encode_losslessly(numbered(16))], "fewer than 17 frames"),
    ],
)
def test_a_chunk_that_cannot_be_made_is_reported_and_never_cached(tmp_path, examined, fates, problem):
    with CosmosDouble(fates) as server:
        built = roll(tmp_path, server, examined[:1])[1]
        assert problem in failed(built)["complete"] and len(server.submitted) == len(fates) and not built.reusable
        assert not failed(roll(tmp_path, server, examined[:1])[1])


def test_a_server_that_was_started_with_a_key_is_sent_it(tmp_path, examined, monkeypatch):
    monkeypatch.setenv("COSMOS_KEY", "0123456789")
    with CosmosDouble() as server:
        assert not failed(roll(tmp_path, server, examined[:1], api_key_env="COSMOS_KEY")[1])
    assert server.authorization == "Bearer 0123456789"


def test_a_server_with_another_model_refuses(tmp_path, examined):
    with CosmosDouble() as server:
        assert "Model mismatch" in failed(roll(tmp_path, server, examined[:1], model="mine")[1])["complete"]


def test_a_job_that_was_under_way_when_the_run_died_is_collected(tmp_path, examined, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with CosmosDouble() as server:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Cosmos, "_wait", killed)
            roll(tmp_path, server, examined[:1])
        assert not failed(roll(tmp_path, server, examined[:1])[1])
    assert len(server.submitted) == 1


def test_real_droid_episodes_go_through_composite_actions_rollout_and_video(tmp_path, shared_data):
    folder, listed = shared_data / "droid_episodes", []
    for path in sorted(folder.glob("annotation/*.json")):
        notes = json.loads(path.read_text())
        videos = {
            f"{view}_video": f"{folder}/videos/{path.stem}/{camera}.mp4"
            for camera, view in enumerate(["left", "right", "wrist"])
        }
        listed.append(
            {"episode_id": path.stem, "success": notes["success"], "task": notes["texts"][0], "actions": str(path)}
            | videos
        )
    pd.DataFrame(listed).to_csv(tmp_path / "episodes.csv", index=False)
    with CosmosDouble() as server:
        settings = {"chunk": 16, "steps": 16, "n": [1], "steps_before_close": 8, "backend": server.settings()}
        assert set(failed(wm_episodes(study(tmp_path, **settings)))) == {"frame_count", "frame_rate"}
        droid = study(tmp_path, video_fps=5, **settings)
        episodes = wm_episodes(droid)
        rollouts = wm_rollouts(droid, episodes.frame)
    assert episodes.frame["error"].isna().all() and not failed(rollouts) and not server.refusals
    assert episodes.frame["gripper_closed"].map(lambda closed: closed.index(1)).tolist() == [8] * 3
    assert all(job.extra["action"][0][9] >= 0 > job.extra["action"][8][9] for job in server.submitted)
    assert [len(list(read_frames(path))) for path in wm_videos(droid, episodes.frame, rollouts.frame).files] == [17] * 3


@pytest.mark.parametrize(
    ("refuses", "jobs"), [({"DELETE": [409] * 2}, 1), ({"content": [404]}, 2), ({"content": [500]}, 1)]
)
def test_no_job_is_left_when_the_server_puts_off_a_delete_or_withholds_a_video(tmp_path, examined, refuses, jobs):
    with CosmosDouble(**refuses) as server:
        roll(tmp_path, server, examined[:1], retries=0)
    assert len(server.submitted) == jobs and not server.jobs


def test_a_job_that_one_run_could_not_delete_is_deleted_by_the_next(tmp_path, examined):
    with CosmosDouble(DELETE=[409] * 5) as server:
        assert not failed(roll(tmp_path, server, examined[:1])[1]) and server.jobs
        roll(tmp_path, server, examined[:1])
    assert len(server.submitted) == 1 and not server.jobs


def test_a_lossy_chunk_under_all_wordings_is_kept_and_said_to_be_and_a_new_one_gets_the_first(tmp_path, examined):
    episode = examined[:1].assign(instruction=" | lift the cup | raise it")
    lossy = write_video(tmp_path / "reply.mp4", [composites(1, 0)[0][:528]] * 17, 15, crf=18).read_bytes()
    with CosmosDouble() as server:
        served = study(tmp_path, chunk=16, steps=16, n=[2], backend=server.settings())
        with model_of(served) as model:
            asked = Request(composites(1, 0)[0], np.array([STILL] * 16), 0, episode["instruction"].item())
            served.cache("chunks").put(asked.key(model.identity), lossy)
        assert roll(tmp_path, server, episode)[1].frame["encoding"].item() == "CRF 18" and not server.submitted
        assert roll(tmp_path, server, episode, version="2")[1].frame["encoding"].item() == "lossless"
    assert [job.fields["prompt"] for job in server.submitted] == ["lift the cup"]


def test_base_and_tuned_checkpoints_each_get_the_actions_and_prompt_that_they_were_trained_on(tmp_path, examined):
    raw = [0, 0, 0.01, 1, 0, 0, 0, 1, 0, 1]
    write_episodes(tmp_path, 1, composites, 17, lambda _: [raw] * 16, task="lift it")
    with CosmosDouble() as server:
        tuned = {"actions": "raw", "prompt": "json", "framing": "Three cameras."}
        rolled_out(
            study(tmp_path, chunk=16, n=[1], models={"base": server.settings(), "tuned": server.settings(**tuned)})
        )
        assert "its actions are normalized" in failed(roll(tmp_path, server, examined[:1], **tuned)[1])["complete"]
    first, second = server.submitted
    assert first.extra["action"][0][2] == pytest.approx(0.70, abs=0.005) and first.fields["prompt"] == "lift it"
    assert second.extra["action"][0] == raw
    assert json.loads(second.fields["prompt"])["actions"] == [{"time": "0:00-0:01", "description": "lift it."}]


def test_a_rate_that_the_model_was_not_trained_on_is_refused(tmp_path):
    backend = {"kind": "cosmos", "url": "http://127.0.0.1:1"}
    with pytest.raises(ValidationError, match="trained on 15 steps a second"):
        study(tmp_path, chunk=16, fps=5, action_fps=15, backend=backend)
    assert study(tmp_path, chunk=16, fps=5, action_fps=15, backend=backend | {"trained_fps": 5}).settings.fps == 5
