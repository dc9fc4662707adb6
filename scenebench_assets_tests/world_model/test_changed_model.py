"""A Python model's chunks last for as long as the model does, and no longer. All in one process, as in a notebook."""

import os
import shutil
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from scenebench_assets.core.digests import file_digest
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.core.weights import spelled_weights
from scenebench_assets.world_model import footage
from scenebench_assets.world_model.calls import Request
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.samples import Chunk
from scenebench_assets.world_model.study import rows
from scenebench_assets_tests.world_model.studies import (
    episodes_of,
    rolled_out,
    study,
    table,
    write_episodes,
    write_project,
)

BACKEND = {"kind": "python", "function": "painter:predict"}
CHUNKS = 4
PAINTER = """
import subprocess, sys
from pathlib import Path
import numpy as np
from safetensors.numpy import load_file, save_file
HERE = Path(__file__).parent
{top}

def predict(frame, actions):
    with open(HERE / "calls.log", "a") as log:
        log.write("x")
    {inside}
    return [frame * 0 + np.uint8(COLOUR) for _ in actions]
"""
NATIVE = "load_file(HERE / ('w' + '.safetensors'))['w']"
GRAIN = "return list((COLOUR + np.random.default_rng([len((HERE / 'calls.log').read_text())]).integers(-3, 4, (2, 32, 32, 3))).astype(np.uint8))"  # noqa: E501
WAYS = {
    "a computed path": ("COLOUR = int((HERE / ('w' + '.txt')).read_text())", ""),
    "read at each call": ("", "COLOUR = int((HERE / ('w' + '.txt')).read_text())"),
    "outside the project": ("COLOUR = int((HERE.parent / 'lib/w.txt').read_text())", ""),
    "through sys.path": ("sys.path.insert(0, str(HERE.parent / 'lib'))\nfrom tint import COLOUR", ""),
    "imported late": ("sys.path.insert(0, str(HERE.parent / 'lib'))", "from tint import COLOUR"),
    "a compiled reader": (f"COLOUR = {NATIVE}", ""),
    "a subprocess": ("", "COLOUR = int(subprocess.check_output(['cat', HERE / 'w.txt']))"),
    "a compiled reader and noise": (f"COLOUR = {NATIVE}", GRAIN),
}


def set_colour(root, value):
    write(root / "w.txt", str(value)), write(root.parent / "lib/w.txt", str(value))
    write(root.parent / "lib/tint.py", f"COLOUR = {value}")
    save_file({"w": np.array(value)}, root / "w.safetensors")


def paints(root, top="", inside=""):
    write(root / "painter.py", PAINTER.format(top=top, inside=inside))


@pytest.fixture
def root(tmp_path):
    write_episodes(project := tmp_path / "home/project", length=2 * CHUNKS + 1)
    set_colour(project, 10)
    return project


def painting(root, **backend):
    return study(root, steps=2 * CHUNKS, n=[1], backend=BACKEND | backend)


def n_calls(root):
    return len((root / "calls.log").read_text()) if (root / "calls.log").exists() else 0


def roll(root, **backend):
    """The colour of the rollout, and the calls that it took."""
    before, painted = n_calls(root), painting(root, **backend)
    rollout = rows(rolled_out(painted)[1])[0]
    assert not rollout.error
    [colour] = {round(frame.mean()) for frame in predicted_frames(painted, rollout)}
    return colour, n_calls(root) - before


@pytest.mark.parametrize("way", WAYS)
def test_a_change_is_noticed_and_going_back_finds_the_earlier_chunks(root, way):
    paints(root, *WAYS[way])
    again = 2 if "noise" in way else 1
    assert roll(root) == (10, CHUNKS)
    assert roll(root) == (10, again)
    set_colour(root, 13)
    colour, calls = roll(root)
    assert colour == 13 and CHUNKS <= calls <= CHUNKS + 1
    assert roll(root) == (13, again)
    set_colour(root, 10)
    assert roll(root) == (10, again)


@pytest.mark.parametrize("way", list(WAYS)[:5])
def test_what_is_seen_needs_no_call_where_there_is_a_checkpoint(root, way):
    paints(root, *WAYS[way])
    write(root / "other.pt", "")
    for colour, calls in [(10, CHUNKS), (10, 0), (11, CHUNKS), (10, 0)]:
        set_colour(root, colour)
        assert roll(root, checkpoint="other.pt") == (colour, calls)


def test_a_checkpoint_is_trusted_and_naming_it_loses_nothing(root):
    paints(root, f"COLOUR = {NATIVE}")
    assert roll(root) == (10, CHUNKS)
    for colour, calls in [(10, 1), (10, 0), (11, CHUNKS), (10, 0)]:
        set_colour(root, colour)
        assert roll(root, checkpoint="w.safetensors") == (colour, calls)
    with pytest.raises(InputError, match="names no file"):
        roll(root, checkpoint="nowhere")


@pytest.mark.parametrize(
    ("top", "changed"),
    [
        ("load_file(HERE / 'w.safetensors')", "w.safetensors"),
        ("max(HERE.glob('step_*')).read_text()", "step_2"),
        ("try: open(HERE / 'override').close()\nexcept OSError: pass", "override"),
    ],
)
def test_spelled_newer_and_awaited_files_count_where_noise_hides_the_change(root, top, changed):
    write(root / "step_1", "1")
    paints(root, f"COLOUR = 10\n{top}", GRAIN)
    assert [roll(root)[1] for _ in range(2)] == [CHUNKS, 2]
    save_file({"w": np.array(11)}, root / changed)
    assert roll(root)[1] >= CHUNKS


@pytest.mark.parametrize("checkpoint", [None, "run"])
@pytest.mark.parametrize(
    "writes",
    [
        "count = HERE / 'run/count'; count.write_text((count.read_text() if count.exists() else '') + 'x')",
        "(HERE / 'run/new').write_text(str(np.random.rand())); (HERE / 'run/new').replace(HERE / 'run/c'); open(HERE / 'run/c').close()",  # noqa: E501
        "save_file({'w': np.random.rand(1)}, HERE / 'debug.safetensors')",
        "subprocess.run('sleep 0.02; date +%N > made', shell=True, cwd=HERE); (HERE / 'made').read_text()",
    ],
)
def test_what_a_model_writes_costs_no_chunk(root, writes, checkpoint):
    write(root / "run/last.pt", "")
    paints(root, "COLOUR = 10", writes)
    again = 0 if checkpoint else 1
    assert [roll(root, checkpoint=checkpoint)[1] for _ in range(3)] == [CHUNKS, again, again]
    for name in ("calls.log", "run/count", "run/c", "debug.safetensors", "made"):
        (root / name).unlink(missing_ok=True)
    assert roll(root, checkpoint=checkpoint)[1] == again


def test_a_copied_or_touched_project_keeps_its_chunks_and_follows_its_own_files(root, tmp_path):
    paints(root, *WAYS["through sys.path"])
    assert roll(root, checkpoint="w.txt") == (10, CHUNKS)
    copy = shutil.copytree(root.parent, tmp_path / "copy") / "project"
    for name in ("w.txt", "painter.py", "../lib/tint.py"):
        os.utime(copy / name, (0, 0))
    assert roll(copy, checkpoint="w.txt") == (10, 0)
    write(copy / "../lib/tint.py", "COLOUR = 11")
    assert roll(copy, checkpoint="w.txt") == (11, CHUNKS)


def test_a_project_may_move_away_from_its_weights(root, tmp_path):
    paints(root, f"COLOUR = int(Path({str(root.parent / 'lib/w.txt')!r}).read_text())")
    assert roll(root) == (10, CHUNKS)
    assert roll(shutil.copytree(root, tmp_path / "far/away/project")) == (10, 1)


@pytest.mark.parametrize(("fallback", "expected"), [(10, (10, 1)), (11, (11, CHUNKS + 1))])
def test_an_outside_file_that_is_gone_counts_only_if_the_answer_changes(root, fallback, expected):
    paints(root, f"try: {WAYS['outside the project'][0]}\nexcept OSError: COLOUR = {fallback}")
    assert roll(root, checkpoint="w.txt") == (10, CHUNKS)
    shutil.rmtree(root.parent / "lib")
    assert roll(root, checkpoint="w.txt") == expected
    assert roll(root, checkpoint="w.txt") == (fallback, 0)


def test_an_installed_model_is_followed_too(root, tmp_path, monkeypatch):
    package = tmp_path / "site-packages/installed_model"
    write(package / "__init__.py", "")
    write(package / "model.py", "from .tint import C\ndef predict(frame, actions): return [frame * 0 + C] * 2")
    monkeypatch.setattr(sys, "path", [*sys.path, str(package.parent)])
    for colour in (10, 11):
        write(package / "tint.py", f"C = {colour}")
        assert roll(root, function="installed_model.model:predict", checkpoint="w.txt")[0] == colour


def test_the_chunk_that_is_asked_for_again_is_one_in_which_something_happens(root):
    paints(root, f"GAIN = {NATIVE}", "return [frame + np.uint8(GAIN * (actions[0, 0] == 4))] * 2")
    first = rolled_out(painting(root))[1]["rollout"].item()
    set_colour(root, 20)
    assert rolled_out(painting(root))[1]["rollout"].item() != first


def test_a_lost_record_never_lets_old_chunks_pass_for_those_of_new_weights(root):
    paints(root, f"COLOUR = {NATIVE}")
    for colour, lost in [(11, "wm_editions"), (12, "wm_samples")]:
        roll(root)
        set_colour(root, colour)
        shutil.rmtree(root / "out/cache" / lost)
        assert roll(root) == (colour, CHUNKS)


def test_a_model_that_cannot_be_asked_is_an_error_and_loses_nothing(root):
    paints(root, *WAYS["a subprocess"])
    roll(root)
    (root / "w.txt").unlink()
    with pytest.raises(InputError, match=r"CalledProcessError.*Its answers are kept"):
        roll(root)
    set_colour(root, 10)
    assert roll(root) == (10, 1)


OLDER = """from pathlib import Path
from tint import TINT
HERE = Path(__file__).parent

def predict(frame, actions):
    with open(HERE / "calls.log", "a") as log:
        log.write("x")
    return [frame * 0 + int((HERE / "last.pt").read_text()) + int((HERE / ("w" + ".txt")).read_text()) + TINT] * 2
"""
OLDER_IDENTITY = "eafb0f78be2f3a469a4383ae7566a50cdad418d4d8bc42f8cabe1af203e93911"
"""As release 8b95c82 worked it out for `older_project`."""


@pytest.fixture
def older_project(root):
    """With the caches that release 8b95c82 left."""
    write(root / "painter.py", OLDER), write(root / "tint.py", "TINT = 1"), write(root / "last.pt", "20")
    stored = painting(root)
    [episode] = rows(episodes_of(stored))
    actions = np.reshape(episode.actions, (CHUNKS, 2, -1))
    for frame, taken in zip(list(stored.real_frames(episode))[::2], actions, strict=False):
        key = Request(frame, taken, 0, None).key(OLDER_IDENTITY)
        stored.cache("chunks").put(key, footage.encode_losslessly([frame * 0 + 31] * 3))
    assert key == "a72bf3bd973797dca6c135c8643be42fe68c66f59cc1dff8b2ebe4d65b29cdba"
    stored.cache("adopted").put_json(file_digest(root / "painter.py"), [])
    return root


@pytest.mark.parametrize("checkpoint", [None, "last.pt"])
def test_older_chunks_are_taken_over_with_one_call_and_then_followed(older_project, checkpoint):
    assert roll(older_project, checkpoint=checkpoint) == (31, 1)
    assert roll(older_project, checkpoint=checkpoint) == (31, 0 if checkpoint else 1)
    set_colour(older_project, 11)
    assert roll(older_project, checkpoint=checkpoint) == (32, CHUNKS)


def test_older_chunks_of_other_weights_wait_for_those_to_come_back(older_project):
    set_colour(older_project, 11)
    assert roll(older_project) == (32, CHUNKS + 1)
    set_colour(older_project, 10)
    assert roll(older_project) == (31, 1)


def test_annotations_may_name_what_is_imported_only_for_type_checking(root):
    source = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from absent import Image\n"
    write(root / "painter.py", source + "def predict(frame: Image, actions, seed: int) -> list[Image]:\n"
          "    return [frame * 0 + 7 + seed] * 2")  # fmt: skip
    assert roll(root)[0] == 7


def test_a_hugging_face_folder_is_spelled_and_outputs_are_not(root):
    for name in ("hub/config.json", "hub/model.safetensors", "runs/step_1.pt", "log.txt", "config.json"):
        write(root / name, "")
    write(root / "painter.py", f"import numpy\nNAMES = 'hub', 'runs', 'log.txt', '.', '', '\\0', '{'x' * 5000}'")
    assert spelled_weights([root / "painter.py"], root) == [root / "hub/model.safetensors"]


def problems(result):
    return {record.check: record.message for record in result.failed}


@pytest.mark.slow
def test_each_run_asks_once_and_rebuilds_nothing_unless_the_model_has_changed(root, run_project, alexnet):
    write_episodes(root, 2, length=5, actions=lambda one: [[step, one / 4] for step in range(4)])
    paints(root, f"COLOUR = {NATIVE}")
    write_project(root, steps=4, n=[1], backend=BACKEND, control=True, lpips_weights=alexnet)
    assert run_project(root).ok and n_calls(root) == 8
    below = [path for path in (root / "out/tables").glob("*.parquet") if path.stem != "wm_rollouts"]
    written, errors = [path.stat().st_mtime_ns for path in below], table(root, "wm_control")["lpips_swapped"]
    assert run_project(root).ok and n_calls(root) == 9
    assert [path.stat().st_mtime_ns for path in below] == written
    set_colour(root, 200)
    assert run_project(root).ok and n_calls(root) == 9 + 8 + 1
    assert (table(root, "wm_control")["lpips_swapped"] != errors).all()


def test_a_run_with_a_checkpoint_notices_a_helper_and_otherwise_calls_nothing(root, run_project):
    paints(root, *WAYS["through sys.path"])
    write_project(root, steps=2, n=[1], backend=BACKEND | {"checkpoint": "w.txt"})
    for colour, calls in [(10, 1), (10, 1), (11, 2)]:
        write(root.parent / "lib/tint.py", f"COLOUR = {colour}")
        assert not problems(run_project(root, "wm_rollouts")) and n_calls(root) == calls


def test_a_model_that_does_not_repeat_itself_is_a_warning(root, run_project):
    paints(root, "COLOUR = 10", GRAIN)
    write_project(root, steps=2, n=[1], backend=BACKEND)
    run_project(root, "wm_rollouts")
    assert "Set `checkpoint`" in problems(result := run_project(root, "wm_rollouts"))["repeats_itself"] and result.ok


def test_weights_that_change_during_a_run_fail_it_and_are_never_mixed(root, run_project):
    trains = "subprocess.run('echo 11 > w.txt', shell=True, cwd=HERE) if actions[0, 0] == 2 else None"
    paints(root, WAYS["a computed path"][0], trains)
    write_project(root, steps=2 * CHUNKS, n=[1], backend=BACKEND)
    assert "w.txt changed while the model ran" in problems(run_project(root, "wm_rollouts"))["one_model"]
    assert roll(root) == (11, CHUNKS)


def taken_for_the_same(*answers):
    stored, first, second = (Chunk(None, frames) for frames in answers)
    return any(stored.within(one, first.distance(second)) for one in (first, second))


@pytest.mark.parametrize(
    ("noise_shape", "change", "most_alarms"), [((2, 32, 32, 3), 3, 0), ((2, 32, 32, 1), 3, 0), ((2, 1, 1, 3), 90, 0.01)]
)
def test_noise_is_seldom_taken_for_a_change_or_a_change_for_noise(noise_shape, change, most_alarms):
    rng, same, changed = np.random.default_rng(0), [], []
    for _ in range(300):
        frames = [(np.full((2, 32, 32, 3), 100) + rng.normal(0, 3, noise_shape)).astype(np.uint8) for _ in range(3)]
        same.append(taken_for_the_same(*frames))
        changed.append(not taken_for_the_same(frames[0] + change, *frames[1:]))
    assert 1 - np.mean(same) <= most_alarms and np.mean(changed) > 0.95


def test_rounding_is_no_change_and_one_level_everywhere_or_a_small_object_is():
    frames = np.zeros((2, 32, 32, 3), np.uint8)
    rounded, moved = frames.copy(), frames.copy()
    rounded[:, ::8, ::8], moved[1, 5, 5] = 1, 50
    assert [taken_for_the_same(frames, now, now) for now in (rounded, frames + 1, moved)] == [True, False, False]
