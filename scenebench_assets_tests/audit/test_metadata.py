"""What LeRobot's own loader would get wrong, and stored statistics. Each is one finding about the source."""

import json
import shutil

import numpy as np
import pytest

from scenebench_assets.audit import scan_sources
from scenebench_assets_tests.audit.datasets import (
    FPS,
    LENGTH,
    STATE,
    cut,
    declare,
    recordings,
    settings_of,
    write_source,
)
from scenebench_assets_tests.audit.traps import FILES, TASKS, TRAPS, edit_table

STATS, EPISODE_STATS = "meta/stats.json", "meta/episodes_stats.jsonl"


def of_source(root):
    """The check, path and detail of each finding. No episode may have one."""
    built = scan_sources(settings_of(root), root)
    assert built.frame["checks"].explode().dropna().tolist() == []
    facts = built.facts["sources"]["set"]
    return list(zip(facts["checks"], facts["paths"], facts["details"], strict=True))


@pytest.mark.parametrize(("check", "plant"), TRAPS.values(), ids=TRAPS)
def test_a_trap_for_lerobots_loader(tmp_path, check, plant):
    plant(write_source(tmp_path))
    # Without a deleted episode, the stored statistics are stale too.
    ((found, path, detail),) = (found for found in of_source(tmp_path) if found[0] != "stats_stale")
    assert found == check and "LeRobot" in detail and (tmp_path / path).is_file()


def test_stale_rows_that_shift_nothing_are_a_warning(tmp_path):
    folder = write_source(tmp_path)
    shutil.copy(
        write_source(tmp_path / "longer", episodes=recordings(5)) / "data/chunk-000/file-002.parquet",
        folder / "data/chunk-000",
    )
    assert [check for check, *_ in of_source(tmp_path)] == ["loader_specific"]
    shutil.copy(folder / FILES[0], folder / "data/chunk-000/file-002.parquet")
    assert [check for check, *_ in of_source(tmp_path)] == ["stray_rows"]


@pytest.mark.parametrize("plant", ["late", "shape", "stale"])
def test_in_v2_a_trap_is_a_warning_that_names_the_loader(tmp_path, plant):
    episodes = recordings()
    for episode in episodes if plant == "late" else ():
        episode.columns["timestamp"] = ((np.arange(LENGTH) + 1) / FPS).astype(np.float32)
    folder = write_source(tmp_path, "v2.1", episodes)
    if plant == "shape":
        declare(folder, "action", shape=[14])
    if plant == "stale":
        shutil.copy(folder / "data/chunk-000/episode_000001.parquet", folder / "data/chunk-000/episode_000009.parquet")
    ((check, _, detail),) = of_source(tmp_path)
    assert check == "loader_specific" and "NVIDIA" in detail


def test_two_task_indexes_under_one_text(tmp_path):
    folder = write_source(tmp_path, tasks=["wipe", "wipe "])
    assert [(check, path) for check, path, _ in of_source(tmp_path)] == [("repeated_task", f"set/{TASKS}")]
    edit_table(
        folder / TASKS, lambda table: table.set_column(1, "task", [["wipe", "dry", *table["task"].to_pylist()[2:]]])
    )
    assert "repeated_task" not in [check for check, *_ in of_source(tmp_path)]


def stored(change):
    def plant(folder):
        stats = json.loads((folder / STATS).read_text())
        for column in (STATE, "action"):
            arrays = {name: np.array(values) for name, values in stats[column].items()}
            stats[column] |= {name: np.asarray(values).tolist() for name, values in change(arrays).items()}
        (folder / STATS).write_text(json.dumps(stats))

    return plant


def quantiles(inset):
    return stored(lambda at: {"q01": at["min"] + inset * at["std"], "q99": at["max"] - inset * at["std"]})


def from_fewer(n, version="v3.0", name=STATS):
    return lambda at: shutil.copy(write_source(at.parent / "old", version, recordings(n)) / name, at / name)


IN_STATS = {
    "absent": ("stats_missing", lambda at: (at / STATS).unlink()),
    "cut short": ("stats_damaged", lambda at: cut(at / STATS)),
    "a list": ("stats_damaged", lambda at: (at / STATS).write_text("[1]")),
    "a word": ("stats_damaged", stored(lambda at: {"mean": ["none"] * 16})),
    "NaN": ("stats_damaged", stored(lambda at: {"std": at["std"] * np.nan})),
    "min and max exchanged": ("stats_damaged", stored(lambda at: {"min": at["max"], "max": at["min"]})),
    "narrower": ("stats_damaged", stored(lambda at: {name: values[:14] for name, values in at.items()})),
    "a zero spread": ("stats_zero_spread", stored(lambda at: {"std": at["std"] * (np.arange(16) != 2)})),
    "in degrees": ("stats_wrong", stored(lambda at: {name: np.degrees(at[name]) for name in at if name != "count"})),
    "of the first episode": ("stats_wrong", from_fewer(1)),
    "from before a merge": ("stats_stale", from_fewer(3)),
    "narrow quantiles": ("stats_quantiles", quantiles(1)),
    "wide quantiles": ("stats_quantiles", quantiles(-3)),
}


@pytest.mark.parametrize(("check", "plant"), IN_STATS.values(), ids=IN_STATS)
def test_a_fault_in_the_stored_statistics(tmp_path, check, plant):
    plant(write_source(tmp_path))
    assert [found[:2] for found in of_source(tmp_path)] == [(check, f"set/{STATS}")]


def test_true_quantiles_are_no_fault(tmp_path):
    quantiles(0.02)(write_source(tmp_path))
    assert of_source(tmp_path) == []


def test_statistics_of_each_episode_are_merged_and_compared(tmp_path):
    folder = write_source(tmp_path, "v2.1")
    from_fewer(3, "v2.1", EPISODE_STATS)(folder)
    ((check, path, detail),) = of_source(tmp_path)
    assert (check, path) == ("stats_stale", f"set/{EPISODE_STATS}") and "60 frames, and the source has 80" in detail
    with (folder / EPISODE_STATS).open("a") as file:
        file.write('{"episode_index": 3}\n')
    ((check, _, detail),) = of_source(tmp_path)
    assert check == "stats_damaged" and detail.startswith("row 4")
