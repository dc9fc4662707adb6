import numpy as np
import pytest

from scenebench_assets.demo.lerobot import write_records
from scenebench_assets_tests.audit.datasets import FPS, LENGTH, audit, findings, kinds, recordings, write_source

STEPS = ["reach", "lift", "null", "tidy up"]
LATE = (np.arange(LENGTH) >= 6).astype(np.int64)


def language(*entries):
    return [[{"style": style, "timestamp": at / FPS, "content": text} for style, at, text in entries]] * LENGTH


def spans(*bounds):
    return [
        {"start_frame": start, "end_frame": end, "action_text": text, "skill": "Pick"}
        for (start, end), text in zip(bounds, STEPS, strict=False)
    ]


def source(root, columns, metadata=None, table=None, version="v2.1"):
    episode = recordings(1)[0]
    episode.columns |= columns
    episode.metadata = {"tasks": [episode.task, *STEPS]} | (metadata or {})
    folder = write_source(root, version, [episode], tasks=STEPS)
    if table:
        text = "__index_level_0__" if table.endswith("parquet") else "subtask"
        write_records(folder / table, [{"subtask_index": at, text: step} for at, step in enumerate(STEPS)])


BLOCK = "stack block 0"
DIALECTS = {
    "none": ({"columns": {}}, [BLOCK] * 3),
    "subtask_index": (
        {"columns": {"subtask_index": LATE}, "table": "meta/subtasks.parquet", "version": "v3.0"},
        ["lift", "lift", BLOCK],
    ),
    "language_persistent": (
        {
            "columns": {
                "language_persistent": language(
                    ("subtask", 6, "lift"), ("subtask", 0, "reach"), ("motion", 0, "go up"), ("plan", 0, "1. reach")
                )
            },
            "version": "v3.0",
        },
        ["go up", "lift", BLOCK],
    ),
    "AgiBot": ({"columns": {}, "metadata": {"action_config": spans((0, 6), (6, 20))}}, ["lift", "lift", BLOCK]),
    "RoboCOIN": (
        {
            "columns": {"subtask_annotation": np.stack([LATE, LATE * 0 + 2, LATE * 0 + 2], axis=1)},
            "table": "annotations/subtask_annotations.jsonl",
        },
        ["lift", "lift", BLOCK],
    ),
    "Galaxea": ({"columns": {"task_index": LATE, "coarse_task_index": LATE * 0 + 3}}, ["lift", "lift", "tidy up"]),
    "GR00T": ({"columns": {"annotation.human.fine_action": LATE}}, ["lift", BLOCK, BLOCK]),
}


@pytest.mark.parametrize(("given", "levels"), DIALECTS.values(), ids=DIALECTS)
def test_each_dialect_gives_three_levels_that_change_at_the_right_frame(tmp_path, given, levels):
    source(tmp_path, **given)
    tables = audit(tmp_path)
    texts = tables["audit_windows"].frame.set_index("start_frame")[["l1", "l2", "l3"]]
    assert texts.loc[6].tolist() == levels
    assert texts.loc[5].tolist() == [text.replace("lift", "reach") for text in levels]
    assert tables["audit_findings"].frame.empty


def test_a_level_can_name_its_own_column(tmp_path):
    source(tmp_path, {"note": ["open"] * 6 + ["close"] * 14, "stage": LATE})
    tables = audit(tmp_path, sources={"set": {"path": "set", "l1": "note", "l2": "stage"}})
    assert tables["audit_episodes"].frame.loc[0, "l1_texts"] == ["open", "close"]
    assert tables["audit_windows"].frame.loc[2, ["l1", "l2", "l1_ticks_left"]].tolist() == ["open", "reach", 3]
    assert kinds(findings(tmp_path, sources={"set": {"path": "set", "l1": "absent"}})) == {("missing_column", 0)}


@pytest.mark.parametrize(
    ("check", "given"),
    [
        ("span_gap", {"columns": {}, "metadata": {"action_config": spans((0, 6), (7, 20))}}),
        ("span_gap", {"columns": {}, "metadata": {"action_config": spans((0, 6), (6, 19))}}),
        ("span_gap", {"columns": {"subtask_index": LATE - 1}, "table": "meta/subtasks.jsonl"}),
        ("span_gap", {"columns": {"language_persistent": language(("subtask", 3, "lift"))}}),
        ("span_overlap", {"columns": {}, "metadata": {"action_config": spans((0, 7), (6, 20))}}),
        ("span_overlap", {"columns": {}, "metadata": {"action_config": spans((0, 6), (6, 25))}}),
        ("span_overlap", {"columns": {"language_persistent": language(("subtask", 0, "a"), ("subtask", 0, "b"))}}),
        ("unknown_task", {"columns": {"subtask_index": LATE * 9}, "table": "meta/subtasks.jsonl"}),
    ],
)
def test_a_fault_in_the_spans(tmp_path, check, given):
    source(tmp_path, **given)
    assert kinds(findings(tmp_path)) == {(check, 0)}
