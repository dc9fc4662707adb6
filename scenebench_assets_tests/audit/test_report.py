"""What the audit's section claims, in sentences, captions and macros."""

import numpy as np
import pandas as pd
import pytest

from scenebench_assets.audit import ablate_levels, estimate_shares, import_screening, label_windows
from scenebench_assets.audit.report.faults import add_findings, add_text
from scenebench_assets.audit.report.shares import add_estimates, add_review
from scenebench_assets.audit.report.shortcuts import add_level_ablation, add_scene_pairs
from scenebench_assets.audit.screening.schemas import KEY
from scenebench_assets.core.checks import TableResult
from scenebench_assets.report.cells import cells
from scenebench_assets.report.content import SectionDraft
from scenebench_assets_tests.audit.screening_inputs import sample_of
from scenebench_assets_tests.audit.test_levels import positions

SUSPECT, INSUFFICIENT = "atomic_suspect", "insufficient_evidence"
NO_FINDINGS = pd.DataFrame(columns=["source", "episode_index", "window_id", "check", "detail"])


class Tables(dict):
    """`TableResult` tables, read as `Published` ones are."""

    def __getitem__(self, name):
        return self.get(name).frame

    def facts(self, name):
        return self.get(name).facts

    def settings(self, name):
        text = {"cache": "{sha256}.pt", "scan": "all", "tokenizer": None, "encoder": None}
        return {"target_width": 0.05, "windows": "windows.csv", "loader": None, "ignore": [], "text": text}


def shares(sample, model=None, people=None):
    screening, labels = (
        import_screening(sample, model),
        label_windows(sample, people if people is not None else pd.DataFrame()),
    )
    estimates = estimate_shares(sample, screening.frame, labels.frame)
    tables, draft = Tables(audit_estimates=estimates, audit_labels=labels, audit_screening=screening), SectionDraft()
    add_estimates(draft, tables)
    add_review(draft, tables)
    return draft


def test_unjudged_windows_leave_the_share_undecided():
    sample = sample_of({"a": 2680})
    draft = shares(sample, sample[KEY][:100].assign(category=[SUSPECT, "no_issue"] * 50))
    assert "undecided: anywhere from 1.9% to 98.1%" in draft.findings[0] and "2,580 windows" in draft.findings[0]
    macros = [draft.numbers[f"model {SUSPECT}{part}"] for part in ("", " low", " high")]
    assert macros == ["undecided", "1.9%", "98.1%"]
    assert list(map(str, cells(draft.blocks[0])[1][-2:])) == ["1.9%† [1.9, 98.1]", "undecided"]
    assert "undecided" in draft.blocks[0].caption


def test_a_few_unjudged_windows_only_widen_the_interval():
    sample = sample_of({"a": 1000})
    draft = shares(sample, sample[KEY][10:].assign(category=[SUSPECT, *["no_issue"] * 9] * 99))
    assert "9.9% (95% interval 9.9% to 10.9%)" in draft.findings[0]
    assert draft.numbers[f"model {SUSPECT}"] == "9.9%"
    assert "Verdict" not in [column.header for column in draft.blocks[0].columns]


def test_labels_that_could_not_tell_are_never_enough():
    sample = sample_of({"a": 400}, recheck=400)
    assert "That is enough labels" in shares(sample, people=sample.assign(category="no_issue")).findings[0]
    draft = shares(sample, people=sample.assign(category=INSUFFICIENT))
    assert "undecided: anywhere from 0.0% to 100.0%" in draft.findings[0] and "enough" not in draft.findings[0]
    assert draft.numbers[f"human_corrected {SUSPECT}"] == "undecided"


def test_ties_are_counted_and_called_ties():
    sample = sample_of({"a": 6}, recheck=6)
    first = sample.assign(rater="a", category=[SUSPECT] * 3 + ["no_issue"] * 3)
    second = sample.assign(rater="b", category=[SUSPECT] * 5 + ["no_issue"])
    draft = shares(sample, people=pd.concat([first, second]))
    assert "6 random windows, with 2 ties" in draft.findings[0] and "from 50.0% to 83.3%" in draft.findings[0]
    assert "Tied" in [column.header for column in draft.blocks[0].columns] and draft.numbers["tied windows"] == "2"
    draft = shares(sample, people=pd.concat([first, second.assign(category=INSUFFICIENT)]))
    assert "with 6 ties, the share of suspect windows is undecided: anywhere from 0.0% to 100.0%" in draft.findings[0]


def test_raters_who_say_not_suspect_in_different_words_do_not_tie_on_that():
    sample = sample_of({"a": 6}, recheck=6)
    first = sample.assign(rater="a", category=[SUSPECT] * 3 + ["no_issue"] * 3)
    second = sample.assign(rater="b", category=[SUSPECT] * 3 + ["needs_longer_evidence"] * 2 + ["no_issue"])
    draft = shares(sample, people=pd.concat([first, second]))
    assert "on 6 random windows, 50.0% (no sampling error) of all windows are suspect" in draft.findings[0]
    assert [draft.numbers[f"human_corrected no_issue{part}"] for part in (" low", " high")] == ["16.7%", "50.0%"]


def alignment(sample, n_faulty, findings=NO_FINDINGS):
    """The macros, and the sentence on alignment."""
    facts = {"n_windows": len(sample), "n_rebuilt": len(sample), "compared_with": ["the sources", "the trainer"]}
    facts["by_source"] = {source: {"n_faulty": n} for source, n in n_faulty.items()}
    tables = Tables(
        audit_sample=TableResult(sample),
        audit_windows=TableResult(sample, facts={"doubts": [], "row_offsets": []}),
        audit_findings=TableResult(findings.assign(severity="error", path="data.parquet"), facts=facts),
    )
    add_findings(draft := SectionDraft(), tables)
    return draft.numbers, draft.findings[-1]


@pytest.mark.parametrize(("n", "verdict"), [(3, "undecided"), (50, "undecided"), (60, "no fault")])
def test_no_fault_takes_a_sample_that_could_have_found_one(n, verdict):
    numbers, sentence = alignment(sample_of({"a": n}, {"a": 100_000}), {"a": 0})
    assert numbers["alignment verdict"] == verdict
    assert ("No alignment fault" in sentence) == (verdict == "no fault")


def test_a_fault_that_the_sample_missed_is_still_a_fault():
    findings = pd.DataFrame([("a", 7, None, "row_count", "a row is lost")], columns=NO_FINDINGS.columns)
    numbers, sentence = alignment(sample_of({"a": 500}, {"a": 100_000}), {"a": 0}, findings)
    assert numbers["alignment verdict"] == "faulty" and "No alignment fault" not in sentence


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ((0, 0, 0), "undecided"),
        ((900, 0, 0), "undecided"),
        ((900, 0, 32), "undecided"),
        ((30, 0, 30), "no fault"),
        ((900, 2, 0), "faulty"),
    ],
)
def test_caches_are_faultless_only_if_enough_were_encoded_again(counts, verdict):
    facts = dict(zip(("n_caches", "n_caches_faulty", "n_reencoded"), counts, strict=True))
    add_text(draft := SectionDraft(), Tables(audit_findings=TableResult(NO_FINDINGS, facts=facts)))
    assert draft.numbers["caches verdict"] == verdict
    assert ("none had a fault" in draft.findings[0]) == (verdict == "no fault")


def test_no_scene_pair_is_not_said_of_windows_that_were_not_compared():
    add_scene_pairs(
        draft := SectionDraft(),
        Tables(scene_pairs=TableResult(pd.DataFrame(), facts={"n_candidates": 40, "n_compared": 1})),
    )
    assert not draft.findings and draft.numbers["scene pairs"] == "undecided"


def ablation(random, n, **errors_mm):
    sizes = random.lognormal(0, 0.5, (n, 1))
    given = positions({mode: sizes * random.normal(0, mm, (n, 3)) for mode, mm in errors_mm.items()})
    add_level_ablation(draft := SectionDraft(), Tables(level_ablation=ablate_levels(given)))
    return draft


def test_a_mode_is_worse_only_by_a_test():
    draft = ablation(np.random.default_rng(0), 60, full=5, l1=5, l3=15)
    assert [draft.numbers[f"single_window {mode} verdict"] for mode in ("l1", "l3")] == ["undecided", "worse"]
    assert "It is worse with l3 (+" in draft.findings[0] and "undecided for l1" in draft.findings[0]
    assert "worse" not in ablation(np.random.default_rng(0), 3, full=5, l3=500).findings[0]


def test_equal_modes_are_rarely_told_apart():
    random = np.random.default_rng(1)
    said = [ablation(random, 12, full=5, l1=5, l2=5, l3=5).findings[0] for _ in range(100)]
    assert sum("It is " in text for text in said) <= 5


def test_the_share_of_faulty_windows_comes_with_its_causes():
    sample = pd.DataFrame({"source": ["a"] * 3 + ["b"] * 2, "weight": 1.0})
    findings = pd.DataFrame(
        [
            ("a", None, None, "missing_camera", "the camera `top` has no video"),
            ("b", 7, None, "row_count", "a row is lost"),
            ("b", None, None, "metadata_totals", "no window is touched by this"),
        ],
        columns=["source", "episode_index", "window_id", "check", "detail"],
    )
    _, sentence = alignment(sample, {"a": 3, "b": 1}, findings)
    assert sentence.endswith(
        "80.0% (no sampling error) of all 5 windows. A fault of a whole source counts against each of its windows: "
        "in a, the camera `top` has no video. Elsewhere the causes are: row_count."
    )
