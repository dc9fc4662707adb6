import av
import numpy as np
import pytest

from scenebench_assets.core.files import write
from scenebench_assets.formats.video import write_video
from scenebench_assets.world_model import wm_rollouts
from scenebench_assets.world_model.footage import resized
from scenebench_assets.world_model.regrounding import calls_per_episode, predicted_frames
from scenebench_assets.world_model.study import rows
from scenebench_assets_tests.videos import read_frames
from scenebench_assets_tests.world_model.small_models import (
    cuts,
    fails_on_one,
    follow,
    interrupted,
    noise,
    resizes,
    slides,
    squeezes,
    starts_with_its_input,
    too_few,
    unit_floats,
    with_conditioning_frame,
)
from scenebench_assets_tests.world_model.studies import (
    STOP_AT,
    episodes_of,
    failed,
    numbered,
    python,
    rolled_out,
    save,
    study,
    textured,
    write_episodes,
)

RECORDED = {"kind": "recorded", "videos": "predicted/{episode_id}_n{n}.mp4"}
ASKED_AGAIN = 1


@pytest.mark.parametrize("function", [follow, with_conditioning_frame])
def test_no_condition_is_off_by_one_or_sees_a_real_frame_early(tmp_path, function):
    write_episodes(tmp_path, length=40, start_frame=5)
    numbers = study(tmp_path, n=[1, 2, 3, 4, 6, 8], chunk=4, steps=32, backend=python(function))
    for rollout in rows(rolled_out(numbers)[1]):
        step, last_real, _ = np.array([frame[0, 0] for frame in predicted_frames(numbers, rollout)]).T
        assert step.tolist() == list(range(6, 38))
        period = 4 * rollout.n
        assert last_real.tolist() == [5 + start for start in range(0, 32, period) for _ in range(period)][:32]
        assert len(list(read_frames(tmp_path / rollout.video))) == rollout.n_frames == 33


def test_conditions_share_chunks_and_nothing_is_generated_twice(tmp_path, calls):
    write_episodes(tmp_path)
    backend = python(follow) | {"checkpoint": write(tmp_path / "weights.pt", "").name}
    for conditions, total in (([1, 2, 4, 8], 20), ([1, 2, 4, 8], 20), ([1, 2, 3, 4, 6, 8], 22)):
        sweep = study(tmp_path, n=conditions, backend=backend)
        rolled_out(sweep)
        assert len(calls) == calls_per_episode(sweep.settings) == total
    rolled_out(study(tmp_path, seeds=[0, 7], backend=backend))
    assert [seed for _, seed in calls[22:]] == [7] * 20
    rolled_out(study(tmp_path, backend=backend | {"version": "second checkpoint"}))
    assert len(calls) == 62


def test_only_a_changed_episode_is_generated_again(tmp_path, calls):
    write_episodes(tmp_path, 2)
    before = rolled_out(study(tmp_path, backend=python(follow)))[1]
    save(tmp_path / "real/e1.mp4", numbered(17, episode=9))
    after = rolled_out(study(tmp_path, backend=python(follow)))[1]
    assert len(calls) == 60 + ASKED_AGAIN
    assert (before["rollout"] == after["rollout"]).tolist() == [True] * 4 + [False] * 4


def test_an_interrupted_run_resumes_without_repeating_a_chunk(tmp_path, calls):
    write_episodes(tmp_path)
    STOP_AT.append(11)
    with pytest.raises(KeyboardInterrupt):
        rolled_out(study(tmp_path, backend=python(interrupted)))
    assert len(calls) == 11
    assert rolled_out(study(tmp_path, backend=python(interrupted)))[1]["error"].isna().all()
    assert len(calls) == 20 + ASKED_AGAIN


def test_a_damaged_chunk_alone_is_generated_again(tmp_path, calls):
    write_episodes(tmp_path)
    before = rolled_out(study(tmp_path, backend=python(follow)))[1]
    next((tmp_path / "out/cache/wm_chunks").rglob("*.gz")).write_bytes(b"\x1f\x8b damaged")
    assert rolled_out(study(tmp_path, backend=python(follow)))[1].equals(before)
    assert len(calls) == 21 + ASKED_AGAIN


def test_chunks_are_cached_without_loss_at_any_size(tmp_path):
    write_episodes(tmp_path, frames=lambda count, _: numbered(count, size=(33, 47)))
    noisy = study(tmp_path, n=[1], backend=python(noise))
    frames = list(predicted_frames(noisy, rows(rolled_out(noisy)[1])[0]))
    assert np.array_equal(frames[:2], noise(frames[0], range(2)))


def test_one_failed_episode_is_counted_and_the_rest_go_on(tmp_path, calls):
    write_episodes(tmp_path, 3)
    partly = study(tmp_path, backend=python(fails_on_one))
    built = wm_rollouts(partly, episodes_of(partly))
    assert built.frame.groupby("episode_id")["error"].count().to_dict() == {"e0": 0, "e1": 4, "e2": 0}
    assert "MemoryError: out of memory" in failed(built)["complete"]
    assert calls.count("failed") == 1 and not built.reusable


@pytest.mark.parametrize(
    ("function", "seeds", "problem"),
    [
        (unit_floats, [0], "It returned float64"),
        (too_few, [0], "must return 2 RGB frames"),
        (resizes, [0], "Nothing is resized"),
        (noise, [0, 1], "has no parameter `seed`"),
    ],
)
def test_a_function_that_breaks_the_contract_is_told_how(tmp_path, function, seeds, problem):
    write_episodes(tmp_path)
    errors = rolled_out(study(tmp_path, n=[8], seeds=seeds, backend=python(function)))[1]["error"]
    assert errors.str.contains(problem).all()


@pytest.mark.parametrize(("function", "doubled"), [(slides, False), (starts_with_its_input, True)])
def test_a_conditioning_frame_doubled_by_the_model_is_noticed(tmp_path, function, doubled):
    write_episodes(tmp_path, frames=textured)
    joined = study(tmp_path, chunk=4, n=[1, 4], backend=python(function))
    assert ("no_doubled_frames" in failed(wm_rollouts(joined, episodes_of(joined)))) == doubled


def darker(frames):
    """Stands for a prediction, which the real frames themselves would not pass for."""
    return [frame - frame // 20 for frame in frames]


def recorded(root, frames):
    write_episodes(root, frames=textured)
    save(root / "predicted/e0_n4.mp4", frames)
    given = study(root, chunk=4, n=[4], backend=RECORDED)
    return given, wm_rollouts(given, episodes_of(given))


@pytest.mark.parametrize("first", [0, 1])
def test_a_recorded_video_may_leave_the_conditioning_frame_out(tmp_path, first):
    given, built = recorded(tmp_path, darker(textured(17))[first:])
    assert not failed(built)
    assert np.array_equal(list(predicted_frames(given, rows(built.frame)[0])), darker(textured(17))[1:])


STRUNG = [frame for start in range(0, 16, 4) for frame in textured(17)[start : start + 5]]


@pytest.mark.parametrize(
    ("frames", "check", "problem"),
    [
        (textured(15), "complete", "has 15 frames, not 17 or 16"),
        (STRUNG, "complete", "conditioning frame seems to have been kept"),
        (STRUNG[:17], "no_doubled_frames", "stand still"),
        (textured(17, seed=5), "same_start", "not the window's conditioning frame"),
        (textured(17, size=(64, 64)), "complete", "Nothing is resized"),
    ],
)
def test_faults_of_recorded_videos(tmp_path, frames, check, problem):
    problems = failed(recorded(tmp_path, frames)[1])
    assert list(problems) == [check] and problem in problems[check]


@pytest.mark.parametrize("squeezed", [False, True])
def test_rows_may_be_cut_from_the_bottom_but_not_squeezed_out(tmp_path, squeezed):
    real = textured(17, size=(44, 32))
    write_episodes(tmp_path, frames=lambda *_: real)
    predicted = [resized(frame, (32, 32)) if squeezed else frame[:32] for frame in darker(real)]
    save(tmp_path / "predicted/e0_n4.mp4", predicted)
    for backend in (RECORDED, python(squeezes if squeezed else cuts)):
        error = rows(rolled_out(study(tmp_path, n=[4], backend=backend))[1])[0].error
        assert "squeezed 44 rows into 32" in error if squeezed else error is None


def test_a_missing_or_truncated_recording_is_named_without_an_absolute_path(tmp_path):
    write_episodes(tmp_path, frames=textured)
    video = write_video(tmp_path / "predicted/e0_n1.mp4", textured(17), 15)
    video.write_bytes(video.read_bytes()[:-300])
    errors = rolled_out(study(tmp_path, n=[1, 2], backend=RECORDED))[1]["error"]
    assert errors[0].startswith("predicted/e0_n1.mp4: this video is cut short")
    assert errors[1].startswith("predicted/e0_n2.mp4: this video is missing")


def test_an_id_cannot_lead_out_of_a_folder(tmp_path):
    root = tmp_path / "project"
    write_episodes(root, episode_id="../../escape")
    assert "would leave its folder" in rolled_out(study(root, n=[1], backend=RECORDED))[1]["error"][0]
    video = rolled_out(study(root, n=[1], backend=python(follow)))[1]["video"][0]
    assert (root / video).resolve().is_relative_to(root / "out")


@pytest.mark.parametrize(("space", "matrix"), [(1, (0.2126, 0.0722)), (6, (0.299, 0.114))])
def test_bt709_and_bt601_are_each_decoded_as_what_they_are(tmp_path, space, matrix):
    red, green, blue = colour = np.array([200, 60, 30])
    luma = matrix[0] * red + (1 - sum(matrix)) * green + matrix[1] * blue
    yuv = np.array([219 * luma, 112 * (blue - luma) / (1 - matrix[1]), 112 * (red - luma) / (1 - matrix[0])]) / 255
    y, u, v = np.round(yuv + np.array([16, 128, 128]))
    planes = np.concatenate([np.full(32 * 32, y), np.full(16 * 16, u), np.full(16 * 16, v)]).astype(np.uint8)
    write_episodes(tmp_path)
    with av.open(str(tmp_path / "real/e0.mp4"), "w") as container:
        stream = container.add_stream("libx264", 15, options={"qp": "0"}, width=32, height=32)
        stream.codec_context.colorspace, stream.codec_context.color_range = space, 1
        for _ in range(17):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes.reshape(48, 32), format="yuv420p")))
        container.mux(stream.encode())
    tagged = study(tmp_path)
    assert np.abs(next(tagged.real_frames(rows(episodes_of(tagged))[0])) - colour).max() <= 3
