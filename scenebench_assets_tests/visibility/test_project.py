"""The lane from files to paper, through the asset graph."""

import json
import re
import shutil

import pandas as pd
import pytest

from scenebench_assets.visibility import demo
from scenebench_assets_tests.visibility.studies import (
    pixel_table,
    random_study,
    score_table,
    write_counts,
    write_project,
)

PIXELS, SCORES = random_study()


def table(root, name):
    return pd.read_parquet(root / "out" / "tables" / f"{name}.parquet")


def paper(root, name):
    return (root / "out" / "paper" / name).read_text()


def bodies(root):
    """Each paper table below its header comment."""
    found = {}
    for path in (root / "out" / "paper").glob("visibility_*.*[!f]"):
        text = re.sub(r"(?s)\A(<!--.*?-->|([%#][^\n]*\n)*)", "", path.read_text())
        found[path.name] = json.loads(text)["rows"] if path.suffix == ".json" else text
    return found


def failed(result):
    return {record.check: record.message for record in result.checks if not record.passed}


def test_a_label_file_from_a_threshold_gives_that_thresholds_bytes(tmp_path, run_project):
    by_file = write_project(tmp_path / "file", PIXELS, SCORES.sample(frac=1, random_state=0))
    by_threshold = write_project(tmp_path / "threshold", PIXELS[::-1], SCORES, "threshold_px = 120")
    shown = PIXELS[~PIXELS["hidden"]]
    shown.assign(seen=shown["pixels"] >= 120)[["query_id", "seen"]].to_csv(by_file / "labels/visibility/all.csv")
    assert run_project(by_file).ok
    assert run_project(by_threshold).ok
    # The label file adds tables of agreement.
    assert bodies(by_file).items() >= bodies(by_threshold).items()
    assert {"visibility_ablation_200px.tex", "visibility_ablation.csv", "visibility_gain.md"} < bodies(
        by_threshold
    ).keys()
    captions = [
        re.search(r"CaptionVisibilityAblation\}.*", paper(root, "numbers.tex"))[0] for root in tmp_path.iterdir()
    ]
    assert sorted(("pseudo-labels" in text, "official labels" in text) for text in captions) == [(0, 1), (1, 0)]


def test_the_paper_shows_missing_scores_small_cells_and_the_sensitivity_setting(tmp_path, run_project):
    lacking = SCORES["query_id"].isin(PIXELS.query("pixels == 900")["query_id"][:4]) & (SCORES["strategy"] == "memory")
    root = write_project(tmp_path, PIXELS, SCORES[~lacking], "sensitivity_px = 500")
    result = run_project(root)
    assert result.ok
    assert "memory@a lacks 4" in failed(result)["scores_complete"]
    assert "Missing scores: memory 12" in paper(root, "visibility_ablation.tex")
    assert re.search(rf"\| memory \| {PIXELS['seen'].sum() - 4} \| 12 \|", paper(root, "visibility_ablation.md"))
    assert "†" not in paper(root, "visibility_ablation.md")
    assert "†" in paper(root, "visibility_ablation_500px.md")


@pytest.mark.parametrize(
    ("counts", "strategies", "labels"),
    [
        ([0, 0], ["blind"], ""),
        ([None, None], ["blind", "memory"], ""),
        ([90, 0], ["blind", "_a&b%1"], "query_id,seen\nq000,unsure\nq001,unsure"),
    ],
    ids=["only the baseline, nothing seen", "all hidden", "all unsure"],
)
def test_a_study_with_empty_cells_is_reported_without_a_claim(tmp_path, run_project, counts, strategies, labels):
    pixels = pixel_table(counts)
    root = write_project(tmp_path, pixels, score_table(pixels, {f"{name}@a": 0.5 for name in strategies}))
    (root / "labels/visibility/a.csv").write_text(labels)
    result = run_project(root)
    assert result.ok
    assert "cells_large_enough" in failed(result)
    assert table(root, "visibility_ablation").query("seen")["n"].tolist() == [0] * len(strategies)
    assert "is larger on unseen" not in (root / "out/report/index.html").read_text()


def test_a_changed_file_is_noticed_when_ids_hold_folders(tmp_path, run_project):
    pixels = pixel_table([0], episodes=["house/1"])
    root = write_project(tmp_path, pixels, score_table(pixels, {"blind@a": 0.5}))
    assert run_project(root, "tracked_pixels").ok
    write_counts(root / "episodes/ehouse/1.h5", [{"o_q000": {"exo": 77}}])
    assert run_project(root, "tracked_pixels").ok
    assert table(root, "tracked_pixels")["pixels"].tolist() == [77]


@pytest.mark.slow
def test_the_demo_swaps_to_its_example_labels(tmp_path, run_project):
    (tmp_path / "scenebench.toml").write_text(demo.write(tmp_path))
    assert not failed(run_project(tmp_path))
    before = table(tmp_path, "visibility_ablation")
    assert table(tmp_path, "visibility_frames")["image"].notna().sum() == len(table(tmp_path, "visibility_labels"))

    shutil.copytree(tmp_path / "example_labels", tmp_path / "labels", dirs_exist_ok=True)
    assert not failed(run_project(tmp_path))
    after = table(tmp_path, "visibility_ablation")
    assert set(table(tmp_path, "visibility_labels")["source"]) == {"official"}
    assert (after["loc"] != before["loc"]).all()
    assert "3 unsure" in paper(tmp_path, "visibility_ablation.tex")
    assert "px matches people on" in (tmp_path / "out/report/index.html").read_text()
