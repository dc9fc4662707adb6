"""The keep list: its rule, its files, and what the report says of it."""

import json

import pandas as pd
import pytest

from scenebench_assets.audit import choose_episodes
from scenebench_assets.audit.labels import SUSPECT
from scenebench_assets.audit.report import section
from scenebench_assets.config import load_project
from scenebench_assets.core.errors import InputError
from scenebench_assets.pipeline.build import build_tables
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.published import published
from scenebench_assets_tests.audit.datasets import HORIZON, STATE, audit, cut, edit_info, recordings, write_source


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Episode 1 has an error in its rows and episode 2 in its video, episode 3 a warning, and the source an error."""
    episodes = recordings(5)
    episodes[1].columns["action"] = episodes[1].columns[STATE]
    episodes[3].columns[STATE][9, 0] += 1
    folder = write_source(tmp_path_factory.mktemp("keep"), "v2.1", episodes)
    cut(min(folder.rglob("episode_000002.mp4")), 0)
    edit_info(folder, total_frames=7)
    return folder.parent


def kept(tables):
    return tables["audit_keep"].frame.query("keep")["episode_index"].tolist()


def test_only_an_episodes_own_errors_take_it_off(root):
    pd.DataFrame({"source": "set", "episode_index": [0, 4], "start_frame": 0, "l3": "wave"}).to_csv(
        root / "w.csv", index=False
    )
    tables = audit(root, windows="w.csv")
    assert {"text_mismatch", "metadata_totals"} <= set(tables["audit_findings"].frame["check"])
    assert kept(tables) == [0, 3, 4]
    reasons = [[reason.split(":")[0] for reason in own] for own in tables["audit_keep"].frame["reasons"]]
    assert reasons == [[], ["action_copies_state"], ["unreadable_file"], ["jump"], []]


def test_the_list_does_not_depend_on_the_sample(root):
    first, second = (audit(root, sample_size=size, seed=size)["audit_keep"].frame for size in (1, 60))
    pd.testing.assert_frame_equal(first, second)


def test_an_accepted_error_is_a_reason_and_drops_nothing(root):
    tables = audit(root, sources={"set": {"path": "set", "accept": ["action_copies_state"]}})
    assert kept(tables) == [0, 1, 3, 4] and len(tables["audit_keep"].frame["reasons"][1]) == 1


def test_peoples_labels_are_reasons_and_drop_nothing(root):
    frames = [audit(root)[f"audit_{name}"].frame for name in ("episodes", "videos", "findings")]
    labels = pd.DataFrame({"source": "set", "episode_index": [0, 0, 4], "start_frame": [7, 2, 1]})
    keep = choose_episodes(*frames, labels.assign(category=[SUSPECT, SUSPECT, "no_issue"])).frame
    assert keep["keep"].tolist() == [True, False, False, True, True] and keep["reasons"][4] == []
    assert keep["reasons"][0] == [f"{SUSPECT}: people gave this label to 2 of its windows, from frame 2"]


def test_a_list_stays_in_its_folder_and_spares_the_users_files(root, tmp_path):
    frames = [audit(root)[f"audit_{name}"].frame.assign(source="../set") for name in ("episodes", "videos", "findings")]
    (path,) = choose_episodes(*frames, folder=tmp_path / "keep").files
    assert path.parent == tmp_path / "keep" and json.loads(path.read_text()) == [0, 3, 4]
    (tmp_path / "keep/mine.json").write_text("[1]")
    with pytest.raises(InputError, match="did not write it"):
        choose_episodes(*(frame.assign(source="mine") for frame in frames), folder=tmp_path / "keep")


def test_training_on_the_list_excuses_only_the_errors_that_it_removes(root):
    def failing(**settings):
        return set(audit(root, **settings)["audit_findings"].outcomes[0].rows["check"])

    assert failing() == {"action_copies_state", "unreadable_file", "metadata_totals"}
    assert failing(trains_on_keep_list=True) == {"metadata_totals"}


def test_the_report_leads_with_the_list_and_shows_the_worst_first(root):
    settings = f'[audit]\nhorizon = {HORIZON}\nscene_pairs = 0\nvideo_content = false\nsources.set = "set"\n'
    (root / "scenebench.toml").write_text(settings)
    build_tables(project := load_project(root))
    assert json.loads((root / "out/keep/set.json").read_text()) == [0, 3, 4]
    part = section(published(Freshness(project)))
    assert part.findings[0] == (
        "By machine checks alone, with no labels, "
        "train on 3 of 5 episodes, and leave out 2 for faulty rows or videos: action copied from the state (1), "
        "unreadable file (1). The keep list does not mend 1 other error: metadata totals (1). Those kept include 1 "
        "with a warning and 3 not wholly checked."
    )
    blocks = {block.name: block for block in part.blocks}
    assert blocks["audit_worst"].frame["episode_index"].tolist() == ["1", "2", "3"]
    pictured = dict(blocks["audit_episodes"].rows)
    assert list(pictured) == ["set, episode 1: left out", "set, episode 3: kept"]
    assert all(plot.path.read_bytes().startswith(b"\x89PNG") for (plot,) in pictured.values())
    assert any("`video_content` is false (3 episodes)" in limit for limit in part.limits)
