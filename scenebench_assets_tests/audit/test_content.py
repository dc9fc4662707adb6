"""Faults in what the rows hold: each is found in its own episode, and what only looks like one is not."""

import json
import math

import numpy as np
import pandas as pd
import pytest

from scenebench_assets.audit import scan_sources
from scenebench_assets.audit.content.profile import profiles, unpacked
from scenebench_assets.demo.lerobot import Recording, write_lerobot
from scenebench_assets.formats.lerobot_rows import numbers, read_columns
from scenebench_assets_tests.audit.datasets import HEAD, STATE, settings_of

FPS = 20
NAMES = ["shoulder", "elbow", "wrist", "roll", "qw", "qx", "qy", "qz", "gripper"]


def arm(seed, n=None):
    """A synthetic reach from a home pose, with a grasp in the middle. The state follows the action by two frames."""
    random = np.random.default_rng(seed)
    n = n or int(random.integers(90, 110))
    phase = np.linspace(0, 1, n + 2)[:, None]
    reach = np.sin(np.pi * phase) ** 2 * random.uniform(0.4, 0.6, 4) + 0.05 * np.sin(random.uniform(9, 20, 4) * phase)
    joints = random.normal([0.5, -1.2, 2.0, 2.8], 0.02) + reach
    turn = np.array([0.9, 0.3, 0.2, 0.1]) + 0.2 * np.sin(np.pi * phase) * random.uniform(0.5, 1, 4) * [0, 1, -1, 1]
    gripper = 1 - np.clip(3 - 12 * np.abs(phase - random.uniform(0.45, 0.55)), 0, 1)
    path = np.hstack([joints, turn / np.linalg.norm(turn, axis=1, keepdims=True), gripper]).astype(np.float32)
    return Recording("pick", {STATE: path[:-2].copy(), "action": path[2:].copy()})


def scanned(root, episodes, names=NAMES, fps=FPS):
    """The findings, with a blank episode for the whole source, and `audit_episodes`."""
    write_lerobot(root / "set", "v3.0", episodes, fps, dict.fromkeys((STATE, "action"), names))
    built = scan_sources(settings_of(root), root)
    rows = [built.facts["sources"]["set"] | {"episode_index": None}, *built.frame.to_dict("records")]
    pairs = (zip(row["checks"], row["details"], strict=True) for row in rows)
    found = {
        (check, row["episode_index"]): detail for row, own in zip(rows, pairs, strict=True) for check, detail in own
    }
    return found, built.frame


def change(function, columns=(STATE, "action")):
    def plant(episode):
        for name in columns:
            episode.columns[name] = function(episode.columns[name].copy()).astype(np.float32)

    return plant


def times(factors, columns=(STATE, "action")):
    return change(lambda rows: rows * [*factors, *[1] * (len(NAMES) - len(factors))], columns)


def ordered(*order, columns=(STATE, "action")):
    return change(lambda rows: rows[:, [*order, *range(len(order), len(NAMES))]], columns)


def inverted(rows):
    return rows * ([1] * 8 + [-1]) + ([0] * 8 + [1])


def added(frames, size):
    def add(rows):
        rows[frames, 1] += size
        return rows

    return change(add, [STATE])


def copy_of(noise=0.0, first=0, task="pick"):
    def plant(episode):
        episode.task, episode.columns = task, arm(1).columns
        change(lambda rows: rows[first:] + np.random.default_rng(0).normal(0, noise, rows[first:].shape))(episode)

    return plant


def acting(offset):
    def plant(episode):
        state = episode.columns[STATE]
        episode.columns["action"] = state.take(np.arange(len(state)) + offset, axis=0, mode="clip")

    return plant


FAULTS = {
    "degrees": ("other_units", times([math.degrees(1)] * 4), "degrees among radians"),
    "radians": ("other_units", times([math.radians(1)] * 4), "radians among degrees"),
    "millimetres in the action": ("other_units", times([1000] * 3, ["action"]), "`action.shoulder`"),
    "a gripper in percent": ("other_units", times([1] * 8 + [100]), "`gripper` reaches 100, and usually 1"),
    "an inverted gripper": ("inverted_channel", change(inverted), "`gripper` starts at 0"),
    "an inverted command": ("inverted_channel", change(inverted, ["action"]), "moves against `gripper`"),
    "a mirrored joint": ("unlike_source", times([-1]), "`shoulder`: a mirror image"),
    "two joints exchanged": ("channel_order", ordered(2, 1, 0), "`shoulder`, `wrist` fit each other's places"),
    "the state's joints rotated": ("channel_order", ordered(1, 2, 0, columns=[STATE]), "`shoulder`, `elbow`, `wrist`"),
    "xyzw": ("quaternion_order", ordered(0, 1, 2, 3, 5, 6, 7, 4), "xyzw among wxyz"),
    "a glitch": ("jump", added(40, 0.4), "`elbow` changes by"),
    "a jump": ("jump", added(slice(40, None), -0.4), "at frame 40"),
    "a late action": ("action_lag", acting(8), "after 8 frames, and usually after 2"),
    "cut short": ("episode_length", lambda episode: episode.columns.update(arm(3, 35).columns), "for 35 frames"),
    "a single frame": ("episode_length", change(lambda rows: rows[:1]), "its length is 1,"),
    "a duplicate": ("duplicate_episode", copy_of(), "equal those of episode 1"),
    "a duplicate with another goal": ("near_duplicate", copy_of(task="lift"), "Only the instruction"),
    "a noisy duplicate": ("near_duplicate", copy_of(noise=2e-4), "rounding or noise"),
    "a trimmed duplicate": ("near_duplicate", copy_of(first=4), "episode 1. Likely a trimmed"),
    "the state as the action": ("action_copies_state", acting(0), "same row's state"),
    "the next state as the action": ("action_is_next_state", acting(1), "next row's state"),
}


@pytest.mark.parametrize("n", [5, 20])
@pytest.mark.parametrize(("check", "plant", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_gives_its_own_finding_and_no_other(tmp_path, n, check, plant, words):
    episodes = [arm(seed) for seed in range(n)]
    plant(episodes[3])
    found, frame = scanned(tmp_path, episodes)
    assert list(found) == [(check, 3)] and words in found[check, 3]
    assert frame["shown_check"].dropna().to_dict() == {3: check}


def test_a_third_of_the_episodes_in_degrees_are_all_found(tmp_path):
    episodes = [arm(seed) for seed in range(21)]
    for episode in episodes[::3]:
        episode.task = "another collection"
        times([math.degrees(1)] * 4)(episode)
    assert set(scanned(tmp_path, episodes)[0]) == {("other_units", index) for index in range(0, 21, 3)}


@pytest.mark.parametrize(("n", "expected"), [(5, []), (20, [("unlike_source", 3)])])
def test_another_calibration_takes_many_episodes_to_tell(tmp_path, n, expected):
    episodes = [arm(seed) for seed in range(n)]
    change(lambda rows: rows + 2 * np.eye(len(NAMES))[1])(episodes[3])
    assert list(scanned(tmp_path, episodes)[0]) == expected


def wrapped(rows):
    rows[:, 3] = (rows[:, 3] + math.pi) % math.tau - math.pi
    return rows


def flipped(frames):
    def flip(rows):
        rows[frames, 4:8] *= -1
        return rows

    return change(flip)


NO_FAULTS = {
    "an angle that wraps": change(wrapped),
    "a quaternion that changes sign": flipped(slice(30, 60)),
    "a quaternion of the other sign": flipped(slice(None)),
    "a reach to the other side": change(lambda rows: rows - 2 * (rows - rows[0]) * ([1] + [0] * 8)),
    "a gripper that was left half open": change(lambda rows: np.hstack([rows[:, :8], np.minimum(rows[:, 8:], 0.6)])),
    "a pause of two seconds": change(lambda rows: np.vstack([rows[:1].repeat(2 * FPS, axis=0), rows])),
}


@pytest.mark.parametrize("plant", NO_FAULTS.values(), ids=NO_FAULTS)
def test_what_is_not_a_fault(tmp_path, plant):
    episodes = [arm(seed) for seed in range(12)]
    plant(episodes[3])
    assert scanned(tmp_path, episodes)[0] == {}


def test_other_tasks_may_use_the_other_arm_take_longer_or_start_with_a_full_gripper(tmp_path):
    episodes = [arm(seed, 300 if seed in range(4, 8) else None) for seed in range(24)]
    for index, episode in enumerate(episodes):
        episode.task = {0: "use the right arm", 1: "stir", 2: "put down"}.get(index // 4, "pick")
        if episode.task == "put down":
            change(inverted)(episode)
        step = -1 if "right" in episode.task else 1
        change(lambda rows, step=step: np.hstack([rows, rows[:1].repeat(len(rows), axis=0)][::step]))(episode)
    names = [f"{side}_{name}" for side in ("left", "right") for name in NAMES]
    assert scanned(tmp_path, episodes, names)[0] == {}


def in_one_turn(rows):
    """The joints in degrees from 0 to 360. The second and the last cross the seam in every reach."""
    rows[:, :4] = (np.degrees(rows[:, :4]) + np.array([0, 55, 0, 185])) % 360
    return rows


WRAPPING = {
    "clean": (None, lambda episode: None),
    "two joints exchanged": ("channel_order", ordered(1, 0)),
    "a glitch of a whole turn": ("jump", added(40, 360)),
    "a start across the seam": (None, change(lambda rows: rows[25:])),
}


@pytest.mark.parametrize(("check", "plant"), WRAPPING.values(), ids=WRAPPING)
def test_angles_that_wrap_hide_no_fault_and_leave_the_statistics_true(tmp_path, check, plant):
    episodes = [arm(seed) for seed in range(20)]
    for episode in episodes:
        change(in_one_turn)(episode)
    plant(episodes[3])
    assert list(scanned(tmp_path, episodes)[0]) == ([(check, 3)] if check else [])


@pytest.mark.parametrize(("frames", "size"), [(20, 0.2), (slice(20, 23), 4)])
def test_a_glitch_is_found_in_a_channel_that_moves_in_leaps(tmp_path, frames, size):
    def held(rows):
        rows[:, 1] = np.digitize(rows[:, 1] - rows[0, 1], [0.25, 0.3]) * 0.1 + 0.4 * (rows[:, 8] < 0.5)
        return rows

    episodes = [arm(seed) for seed in range(20)]
    for episode in episodes:
        change(held)(episode)
    added(frames, size)(episodes[3])
    found = scanned(tmp_path, episodes)[0]
    assert list(found) == [("jump", 3)] and "`elbow`" in found["jump", 3]


def test_a_profile_does_not_depend_on_the_episodes_measured_with_it():
    episodes = [tuple(arm(seed, n).columns.values()) for seed, n in enumerate((97, 100, 104, 1, 2, 300, 99))]
    episodes[1][0][5, 0] = np.nan
    wrapped(episodes[2][0])
    together = profiles(episodes, FPS)
    assert together == [profiles([episode], FPS)[0] for episode in episodes]
    assert [found.get("rows") for found in together] == [97, None, 104, 1, 2, 300, 99]
    state = episodes[0][0]
    moments = [state.min(axis=0), state.max(axis=0), state.mean(axis=0), state.std(axis=0)]
    np.testing.assert_allclose(unpacked(together[0])[:4, : len(NAMES)], moments, atol=1e-5)


def test_a_fault_of_the_whole_source_does_not_hide_wrong_statistics(tmp_path):
    episodes = [arm(seed) for seed in range(8)]
    for episode in episodes:
        acting(0)(episode)
    change(lambda rows: rows[:1])(episodes[3])
    scanned(tmp_path, episodes)
    stats = json.loads((path := tmp_path / "set/meta/stats.json").read_text())
    stats["action"]["std"][0] = 0
    path.write_text(json.dumps(stats))
    checks = scan_sources(settings_of(tmp_path), tmp_path).facts["sources"]["set"]["checks"]
    assert sorted(checks) == ["action_copies_state", "stats_zero_spread"]


@pytest.mark.parametrize(("size", "dead"), [(0.001, []), (0.5, [3, 4])])
def test_zeros_are_no_fault_in_a_joint_that_elsewhere_only_jitters(tmp_path, size, dead):
    episodes = [arm(seed) for seed in range(5)]
    for index, episode in enumerate(episodes):
        factor = size if index < 3 else 0
        times([1, 1, 1, factor])(episode)
    assert [index for check, index in scanned(tmp_path, episodes)[0] if check == "dead_channel"] == dead


def test_a_constant_action_channel_does_not_hide_the_lag():
    state, action = arm(0).columns.values()
    action[:, 2] = 153.3
    assert profiles([(state, action)], FPS)[0]["lag"] == 2


def test_an_arm_that_moves_little_before_the_grasp_is_not_idle(tmp_path):
    episodes = [arm(seed, 200) for seed in range(8)]
    change(lambda rows: rows[0] + (rows - rows[0]) * ([0.25] * 4 + [0] * 4 + [1]))(episodes[3])
    assert not scanned(tmp_path, episodes)[1][["trim_start", "trim_end"]].any(axis=None)


def waiting(rows):
    return np.vstack([rows[:1].repeat(5 * FPS, axis=0), rows, rows[-1:].repeat(4 * FPS, axis=0)])


def test_idle_ends_give_the_frames_to_trim(tmp_path):
    episodes = [arm(seed) for seed in range(8)]
    change(waiting)(episodes[3])
    found, frame = scanned(tmp_path, episodes)
    assert list(found) == [("idle_ends", 3)]
    trims = frame[["trim_start", "trim_end"]].to_numpy()
    # Half a second of each pause stays, and no frame in which the arm moves is lost.
    assert (trims[3] <= [5 * FPS, 4 * FPS]).all() and (trims[3] >= [4.5 * FPS, 3.5 * FPS]).all()
    assert not np.delete(trims, 3, axis=0).any()


@pytest.mark.parametrize(
    ("check", "plant"),
    [("action_copies_state", acting(0)), ("action_is_next_state", acting(1)), ("idle_ends", change(waiting))],
)
def test_a_fault_of_every_episode_is_one_of_the_source(tmp_path, check, plant):
    episodes = [arm(seed) for seed in range(6)]
    for episode in episodes:
        plant(episode)
    found, frame = scanned(tmp_path, episodes)
    assert list(found) == [(check, None)] and frame["shown_check"].isna().all()


@pytest.mark.parametrize(("brighter", "check"), [(0, "duplicate_episode"), (40, "near_duplicate")])
def test_the_same_rows_under_other_pictures_are_no_error(tmp_path, brighter, check):
    episodes = [arm(seed, 40) for seed in (0, 1, 2, 1)]
    for episode, level in zip(episodes, (0, 20, 90, 20 + brighter), strict=True):
        episode.frames = {HEAD: [np.full((16, 16, 3), level + 2 * frame, np.uint8) for frame in range(40)]}
    assert list(scanned(tmp_path, episodes)[0]) == [(check, 3)]


def test_episodes_that_could_not_be_compared_say_so(tmp_path):
    episodes = [arm(0), arm(1), arm(2, 5), arm(3)]
    episodes[3].columns[STATE][7, 0] = np.nan
    reasons = [why for (why,) in scanned(tmp_path, episodes)[1]["unchecked"]]
    assert ["fewer than 4 episodes" in why for why in reasons] == [True, True, False, False]
    assert all("not 10 finite rows" in why for why in reasons[2:])


def test_faults_in_real_humanoid_episodes(tmp_path, shared_data):
    files = sorted((shared_data / "lerobot/g1_v21/data").rglob("*.parquet"))
    tables = (read_columns(path, (STATE, "action").__contains__) for path in files)
    episodes = [Recording("pick", {name: numbers(table, name) for name in (STATE, "action")}) for table in tables]
    hand = np.arange(26) >= 20
    planted = {
        (2, "other_units"): change(np.degrees),
        (7, "inverted_channel"): change(lambda rows: np.where(hand, 1 - rows, rows), ["action"]),
        (9, "channel_order"): change(lambda rows: rows[:, [*range(7), *range(13, 6, -1), *range(14, 26)]]),
        (11, "jump"): added(100, 0.5),
        (15, "action_lag"): change(lambda rows: np.vstack([rows[15:], rows[-1:].repeat(15, axis=0)]), ["action"]),
        (20, "action_copies_state"): acting(0),
        (30, "duplicate_episode"): lambda episode: episode.columns.update(episodes[0].columns),
    }
    for (index, _), plant in planted.items():
        plant(episodes[index])
    found, frame = scanned(tmp_path, episodes, None, 30)
    assert set(found) == {(check, index) for index, check in planted}
    assert frame["duplicate_of"].dropna().equals(pd.Series({30: 0}, dtype="Int64"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("widths", [(0, 3), (3, 0), (1, 1), (8, 7), (2, 9)])
def test_odd_rows_raise_nothing_and_leave_every_episode_in_the_table(tmp_path, widths):
    random = np.random.default_rng(0)
    kinds = (np.zeros, np.ones, random.random, lambda shape: 1e30 * random.random(shape), lambda shape: np.eye(*shape))
    episodes = [
        Recording(
            "pick", {name: kind((n, width)) for name, width in zip((STATE, "action"), widths, strict=True) if width}
        )
        for n in (1, 2, 10, 11, 40)
        for kind in kinds
    ]
    found, frame = scanned(tmp_path, episodes, None)
    assert len(frame) == 25 and all(frame["unchecked"][:10].map(len))
    assert not any("nan" in detail.split() for detail in found.values())
