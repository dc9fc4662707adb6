import numpy as np
import pandas as pd
import pytest

from scenebench_assets.audit.labels import CATEGORIES
from scenebench_assets.audit.screening.estimates import estimate_shares
from scenebench_assets.audit.screening.review import label_windows
from scenebench_assets.audit.screening.schemas import KEY, AuditEstimates, AuditLabels
from scenebench_assets.audit.screening.screen import import_screening
from scenebench_assets.core.schema import validated
from scenebench_assets_tests.audit.screening_inputs import failed, sample_of

SUSPECT = "atomic_suspect"
SAMPLE = sample_of({"big": 1600, "small": 400}, {"big": 900_000, "small": 10_000}, recheck=600)
_random = np.random.default_rng(2)
WRONG = _random.random(2000) < np.where(SAMPLE["source"] == "big", 0.1, 0.4)
FLAGGED = _random.random(2000) < np.where(WRONG, 0.85, 0.15)
RANK = SAMPLE["review_rank"]


def answers(suspect, chosen=slice(None), **columns):
    return SAMPLE[KEY].assign(category=np.where(suspect, SUSPECT, "no_issue"), **columns)[chosen]


SCREENING = import_screening(SAMPLE, answers(FLAGGED)).frame


def estimates(labels, screening=SCREENING):
    by_people = validated(AuditLabels, label_windows(SAMPLE, labels).frame)
    table = validated(AuditEstimates, estimate_shares(SAMPLE, screening, by_people).frame)
    return table.set_index(["basis", "source", "category"]).sort_index()


def corrected(labels, screening=SCREENING):
    return estimates(labels, screening).loc["human_corrected", "all", SUSPECT]


def test_counts_stand_apart_from_weighted_shares_and_unjudged_windows_are_counted():
    small = SAMPLE["source"] == "small"
    table = estimates(pd.DataFrame(), import_screening(SAMPLE, answers(small)[16:]).frame).loc["model"]
    suspect, unjudged, none = (table.loc["all", name] for name in (SUSPECT, "unjudged", "insufficient_evidence"))
    assert (suspect.n, suspect.n_total, suspect.sample_share) == (400, 2000, 0.2)
    assert suspect.weighted_share == pytest.approx(1 / 91)
    assert (unjudged.n, unjudged.weighted_share) == (16, pytest.approx(0.9 / 91))
    assert none.ci_low == 0 and none.ci_high == unjudged.ci_high
    assert table.groupby("source")["weighted_share"].sum().tolist() == pytest.approx([1, 1, 1])


def test_people_correct_a_biased_model_even_part_way_through():
    truth = np.average(WRONG, weights=SAMPLE["weight"])
    part, whole = (corrected(answers(WRONG, RANK.le(count))) for count in (150, 600))
    assert estimates(pd.DataFrame()).loc["model", "all", SUSPECT].ci_low > part.ci_high
    assert part.ci_low < truth < part.ci_high and whole.ci_low < truth < whole.ci_high
    assert (part.n_total, whole.n_total) == (150, 600) and part.labels_needed > whole.labels_needed


@pytest.mark.parametrize("picked", [FLAGGED, WRONG, FLAGGED != WRONG, SAMPLE["source"] == "small", ~FLAGGED])
def test_hand_picked_labels_alone_give_no_estimate(picked):
    assert "human_corrected" not in estimates(answers(WRONG, picked)).index
    assert failed(label_windows(SAMPLE, answers(WRONG, picked))) == ["random_order"]


def test_hand_picked_labels_do_not_move_the_estimate():
    for count in (200, 600):
        random = RANK.le(count)
        with_suspects = answers(WRONG, random | (FLAGGED & RANK.ne(count + 1)))
        pd.testing.assert_frame_equal(estimates(with_suspects), estimates(answers(WRONG, random)))


def test_ties_and_skips_are_counted_and_widen_the_interval():
    whole = corrected(answers(WRONG, RANK.le(300)))
    skipping = answers(WRONG, RANK.le(300) & ~RANK.isin([2, 50, 51]), rater="a")
    row = corrected(pd.concat([skipping, answers(~WRONG, RANK.isin([7, 8]), rater="b")]))
    assert (row.n_total, row.n_undecided, row.n_tied) == (297, 5, 2)
    assert row.ci_low < whole.ci_low and row.ci_high > whole.ci_high


@pytest.mark.parametrize("count", [10, 25, 150])
def test_corrected_shares_add_up_to_one_overall_and_by_source(count):
    random = np.random.default_rng(count)
    people, model = (SAMPLE[KEY].assign(category=random.choice(CATEGORIES, 2000)) for _ in range(2))
    table = estimates(people[RANK.le(count)], import_screening(SAMPLE, model[50:]).frame).loc["human_corrected"]
    assert table.groupby("source")["weighted_share"].sum().to_numpy() == pytest.approx(1)
    assert table["weighted_share"].between(table["ci_low"], table["ci_high"]).all()


def test_the_interval_holds_the_truth_when_the_suspects_are_what_nobody_could_judge():
    truth = np.average(WRONG, weights=SAMPLE["weight"])
    labels = answers(WRONG, RANK.le(600))
    hidden = corrected(labels.replace({SUSPECT: "insufficient_evidence"}))
    assert hidden.weighted_share == 0 and hidden.ci_high > truth and pd.isna(hidden.labels_needed)
    tied = corrected(pd.concat([labels.assign(rater="a"), labels.assign(rater="b", category="no_issue")]))
    assert tied.n_tied == (WRONG & RANK.le(600)).sum() and tied.ci_high > truth and pd.isna(tied.labels_needed)
    unjudged = estimates(pd.DataFrame(), import_screening(SAMPLE, answers(WRONG, ~WRONG)).frame)
    assert unjudged.loc["model", "all", SUSPECT].ci_high > truth


def test_second_passes_that_only_the_recheck_set_gets_do_not_enter_the_correction():
    labels, only_there = answers(WRONG, SAMPLE["is_recheck"]), SAMPLE["is_recheck"] & WRONG
    rechecked = SCREENING.assign(category=SCREENING["category"].mask(only_there, SUSPECT))
    pd.testing.assert_series_equal(corrected(labels, rechecked), corrected(labels))


def test_without_a_model_people_still_give_an_estimate():
    labels, nothing = answers(WRONG, SAMPLE["is_recheck"]), import_screening(SAMPLE, None).frame
    assert estimates(labels, nothing).loc["model", "all"].index.tolist() == ["not_screened"]
    by_source = (labels["category"] == SUSPECT).groupby(labels["source"]).mean()
    assert corrected(labels, nothing).weighted_share == pytest.approx(np.average(by_source, weights=[90, 1]))


def test_a_models_votes_are_not_peoples():
    assert "human_corrected" not in estimates(answers(WRONG, rater_kind="model")).index


def test_a_label_outside_the_sample_is_reported():
    built = label_windows(SAMPLE, answers(WRONG, RANK.le(1)).assign(start_frame=11))
    assert failed(built) == ["known_windows"] and built.facts["n_unknown"] == 1 and built.frame["n_votes"].sum() == 0


def test_a_small_dataset_labelled_in_full_is_known_exactly():
    sample = sample_of({"a": 4, "b": 2}, recheck=6)
    labels = label_windows(sample, sample.assign(category=[SUSPECT, *["no_issue"] * 5])).frame
    screening = import_screening(sample, sample.assign(category=[SUSPECT, "no_issue"] * 3)).frame
    row = estimate_shares(sample, screening, labels).frame.query("basis == 'human_corrected'").iloc[1]
    assert (row.ci_low, row.weighted_share, row.ci_high) == pytest.approx((1 / 6,) * 3)
