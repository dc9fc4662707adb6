"""The loaders that trainers really have: history, long horizons and padding are no fault, and shifts are."""

import itertools
import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scenebench_assets.audit.report import section
from scenebench_assets.config import load_project
from scenebench_assets.core.errors import InputError
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.published import published
from scenebench_assets_tests.audit.datasets import HORIZON, LENGTH, STATE, audit, recordings, write_source

EPISODES = recordings()
MODULES = (f"fed_loader_{number}" for number in itertools.count())


def rows(episode, start, offsets, column=STATE):
    return EPISODES[episode].columns[column].take(start + np.array(offsets), axis=0, mode="clip")


def commands(episode, start, offsets):
    return rows(episode, start, offsets, "action")


def outside(start, offsets):
    return np.array([not 0 <= start + offset < LENGTH for offset in offsets])


def write_loader(root, body):
    name = next(MODULES)
    header = f"import numpy as np\nfrom {__name__} import EPISODES, STATE, commands, outside, rows\n"
    (root / f"{name}.py").write_text(f"{header}def load(source, e, s):\n    return {body}\n")
    return f"{name}:load"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_source(tmp_path_factory.mktemp("loaders")).parent


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def checked(root, body=None, **settings):
    tables = audit(root, **settings | ({"loader": write_loader(root, body)} if body else {}))
    return tables["audit_findings"], tables["audit_windows"].facts["doubts"]


def fed(state, action):
    return f"{{'observation.state': rows(e, s, {list(state)}), 'action': commands(e, s, {list(action)})}}"


SOUND = {
    "a longer horizon, padded": fed([0], range(50)),
    "state history": fed([-2, -1, 0], range(HORIZON)),
    "spaced history": fed([-6, -3, -1, 0], range(HORIZON)),
    "Diffusion Policy": fed([-1, 0], range(-1, HORIZON - 1)),
    "history and a longer horizon": fed([-1, 0], range(-1, 50)),
    "past actions": fed([0], range(-2, HORIZON)),
    "past and future states": fed(range(-2, HORIZON + 1), range(HORIZON)),
    "cut at the ends": "{'state': EPISODES[e].columns[STATE][max(s - 2, 0) : s + 1], "
    "'action': EPISODES[e].columns['action'][s : s + 12]}",
    "marked padding": "{'action': commands(e, s, range(12)), 'action_is_pad': outside(s, range(12))}",
    "marked zeros": "{'actions': commands(e, s, range(12)) * ~outside(s, range(12))[:, None], "
    "'is_pad': outside(s, range(12))}",
    "openpi's names": "{'observation/state': rows(e, s, [0])[0], 'actions': commands(e, s, range(50)), "
    "'prompt': EPISODES[e].task.capitalize() + '.'}",
    "nested": "{'observation': {'proprio': rows(e, s, [-1, 0])}, 'task': {'language_instruction': [EPISODES[e].task]}}",
    "a rendered prompt": "{'prompt': f'[High]: {EPISODES[e].task}'.encode()}",
    "the source's own columns": "{'task_index': e, 'frame_index': s, 'index': 20 * e + s}",
}


@pytest.mark.parametrize("body", SOUND.values(), ids=SOUND)
def test_a_correct_loader_has_no_finding_and_leaves_no_doubt(root, body):
    built, doubts = checked(root, body)
    assert built.frame["detail"].tolist() == doubts == []


FAULTY = {
    "late": (fed([1], range(1, HORIZON + 1)), 48, "one frame off"),
    "early": (fed([-1], range(-1, HORIZON - 1)), 48, "one frame off"),
    "early actions": (fed([0], range(-1, HORIZON - 1)), 48, "offsets -1 to 6 are meant"),
    "late long actions": (fed([0], range(3, 53)), 48, "3 frames off"),
    "early history": (fed([-2, -1], range(HORIZON)), 44, "one frame off"),
    "late history": (fed([-1, 0, 1], range(HORIZON)), 48, "one frame off"),
    "actions before the history": (fed([-1, 0], range(-2, HORIZON - 2)), 48, "one frame off"),
    "every other frame": (fed([0], range(0, 8, 2)), 48, "offsets 0, 2, 4, 6 are meant"),
    "past actions alone": (fed([0], range(1 - HORIZON, 1)), 48, "7 frames off"),
    "history in all but one episode": ("{'state': rows(e, s + (e == 2), [-1, 0])}", 12, "one frame off"),
    "unmarked zeros": (
        "{'action': commands(e, s, range(12)) * ~outside(s, range(12))[:, None]}",
        12,
        "padding repeats",
    ),
    "the next episode's rows": (
        "{'action': np.vstack([EPISODES[e].columns['action'], EPISODES[e - 1].columns['action']])[s : s + 12]}",
        12,
        "padding repeats",
    ),
    "all marked as padding": ("{'action': np.zeros((4, 16)), 'action_is_pad': [True] * 4}", 48, "inside the episode"),
    "zero actions": ("{'state': rows(e, s, [0]), 'actions': np.zeros((50, 16))}", 48, "action is 0 at frame 0"),
    "a wrong prompt": ("{'state': rows(e, s, [0]), 'prompt': 'stack block 12'}", 48, "the prompt is 'stack block 12'"),
    "a wrong task": ("{'task_index': 0}", 36, "task_index is 0"),
}


@pytest.mark.parametrize(("body", "n_faulty", "detail"), FAULTY.values(), ids=FAULTY)
def test_a_shift_or_a_wrong_value_is_found(root, body, n_faulty, detail):
    built, _ = checked(root, body)
    assert built.facts["n_faulty"] >= n_faulty and built.facts["n_faulty"] <= n_faulty + 4
    assert built.frame["detail"].str.contains(detail, regex=False).any()


@pytest.mark.parametrize(
    "body", [fed([0], range(-1, 49)), fed([0], range(-1, 4)), f"{{'state': rows(e, s, range(-1, {HORIZON}))}}"]
)
def test_rows_that_may_be_history_or_a_shift_wait_for_the_setting(root, body):
    built, doubts = checked(root, body)
    assert built.frame.empty and "history or a shift" in doubts[0]
    name = "actions" if "action" in body else "observation.state"
    built, doubts = checked(root, body, row_offsets={name: -1})
    assert built.frame.empty and not doubts
    assert checked(root, body, row_offsets={name: 0})[0].facts["n_faulty"] == 48


def test_a_prompt_may_be_one_of_the_goals_wordings(tmp_path):
    episodes = [replace(episode, task="Stack it | pile the blocks |") for episode in EPISODES]
    write_source(tmp_path, episodes=episodes)
    built, doubts = checked(tmp_path, "{'prompt': 'pile the blocks'}")
    assert built.frame.empty and not doubts
    assert checked(tmp_path, "{'prompt': ''}")[0].facts["n_faulty"] == 48


def test_offsets_may_be_listed_and_must_name_a_value(root):
    assert checked(root, fed([0], [0, 2, 4]), row_offsets={"action": [0, 2, 4]})[0].frame.empty
    with pytest.raises(InputError, match="names `acton`"):
        checked(root, fed([0], [0]), row_offsets={"acton": 1})


DOUBTFUL = {
    "an unknown key": ("{'state': rows(e, s, [0]), 'targets': np.zeros(3)}", "`targets`"),
    "images": ("{'state': rows(e, s, [0]), 'image': {'base': np.zeros((4, 4, 3))}}", "`image.base`"),
    "two names for one value": ("{'action': commands(e, s, [0]), 'actions': np.zeros(16)}", "`actions`"),
    "nothing under a key": ("{'state': rows(e, s, [0]), 'action': None}", "`action`"),
    "some windows only": ("{'task': EPISODES[e].task, 'action': commands(e, s, [0]) if e else None}", "12 of 48"),
    "keys alone": ("{'episode_index': e}", "nothing to compare for 48 of 48"),
    "a template": ("{'prompt': f'Do not {EPISODES[e].task}'}", "words besides the instruction"),
}


@pytest.mark.parametrize(("body", "named"), DOUBTFUL.values(), ids=DOUBTFUL)
def test_what_was_not_compared_is_named(root, body, named):
    built, doubts = checked(root, body)
    assert built.frame.empty and len(doubts) == 1 and named in doubts[0]


def listed(root, suffix, starts=range(LENGTH), **changes):
    """A table as a LeRobot-style trainer would list it: every frame starts a window."""
    frame = pd.DataFrame(
        {"source": "set", "episode_index": e, "start_frame": s, "observation.state": rows(e, s, [-1, 0]).tolist()}
        | {"actions": commands(e, s, range(12)).tolist(), "actions_is_pad": outside(s, range(12)).tolist()}
        | {"prompt": EPISODES[e].task, "task_index": e}
        | changes
        for e in range(4)
        for s in starts
    )
    if suffix == "parquet":
        frame.to_parquet(root / "listed.parquet", index=True)
    else:
        frame.map(lambda cell: json.dumps(cell) if isinstance(cell, list) else cell).to_csv(root / "listed.csv")
    return f"listed.{suffix}"


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_table_is_compared_like_a_loader(root, suffix):
    built, doubts = checked(root, windows=listed(root, suffix))
    assert built.frame["detail"].tolist() == doubts == [] and built.facts["n_rebuilt"] == 80
    built, _ = checked(root, windows=listed(root, suffix, [3], actions=np.zeros((12, 16)).tolist(), prompt="dance"))
    assert built.frame["check"].value_counts().to_dict() == {"state_mismatch": 4, "text_mismatch": 4}
    name = listed(root, suffix, [3], loss_weight=1.0)
    assert "`loss_weight`" in checked(root, windows=name)[1][0]
    assert checked(root, windows=name, ignore=["Loss weight"])[1] == []


def test_a_list_of_keys_needs_no_values_where_a_loader_gives_them(root):
    keys = pd.DataFrame({"source": "set", "episode_index": 1, "start_frame": range(LENGTH)})
    keys.to_csv(root / "keys.csv", index=False)
    built, doubts = checked(root, fed([-1, 0], range(-1, HORIZON - 1)), windows="keys.csv")
    assert built.frame["detail"].tolist() == doubts == [] and built.facts["n_rebuilt"] == LENGTH
    assert "nothing to compare for 20 of 20" in checked(root, windows="keys.csv")[1][0]


def test_a_table_is_read_again_under_another_encoding(root):
    frame = pd.DataFrame({"source": "set", "episode_index": [0], "start_frame": 0, "l3": "컵을 집어"})
    frame.to_csv(root / "korean.csv", index=False, encoding="cp949")
    for encoding in ("cp949", "latin-1"):
        built, _ = checked(root, windows="korean.csv", encoding=encoding)
        assert "컵을".encode("cp949").decode(encoding) in built.frame.loc[0, "detail"]


def test_a_key_that_is_not_compared_keeps_the_headline_and_its_macros_undecided(tmp_path, run_project):
    write_source(tmp_path)
    loader = write_loader(tmp_path, "{'state': rows(e, s, [-1, 0]), 'observation.images.head': np.zeros(3)}")
    settings = f'[audit]\nhorizon = {HORIZON}\nscene_pairs = 0\nsources.set = "set"\nloader = "{loader}"\n'

    def said(more):
        (tmp_path / "scenebench.toml").write_text(settings + more)
        result = run_project(tmp_path, "*audit_findings")
        part = section(published(Freshness(load_project(tmp_path))))
        return [record.check for record in result.failed], part.findings[0], part.numbers["misaligned upper bound"]

    failed, headline, bound = said("")
    assert (failed, bound) == (["trainer_values_compared"], "undecided")
    assert headline.startswith("Alignment is undecided") and "`observation.images.head`" in headline
    failed, headline, bound = said('ignore = ["observation.images"]')
    assert (failed, bound) == ([], "0.0%")
    assert headline.startswith("No alignment fault") and "observation.images" in headline


def test_one_process_follows_a_loaders_helper_and_the_file_that_it_reads(tmp_path):
    write_source(tmp_path)
    loader = write_loader(tmp_path, "{'action': commands(e, s, [__import__('lag').LAG])}")
    reads = "from pathlib import Path\nLAG = int(Path(__file__).with_suffix('.txt').read_text())"
    misaligned = []
    for name, text in [("lag.py", "LAG = 0"), ("lag.py", reads), ("lag.txt", "0")]:
        (tmp_path / "lag.txt").write_text("1")
        (tmp_path / name).write_text(text)
        misaligned.append(not checked(tmp_path, loader=loader)[0].frame.empty)
    assert misaligned == [False, True, False]
