import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenebench_assets.core.errors import InputError
from scenebench_assets.visibility import visibility_labels
from scenebench_assets.visibility.swap import best_threshold
from scenebench_assets_tests.visibility.studies import failures, pixel_table

PIXELS = pixel_table([0, 60, 300, None])
MACHINE = [["q000", False, 0, "pixels"], ["q001", True, 60, "pixels"], ["q002", True, 300, "pixels"]]


def votes(*seen, **columns):
    return pd.DataFrame({"query_id": [f"q{n:03d}" for n in range(len(seen))], "seen": seen} | columns)


def test_without_labels_the_pixels_decide_and_hidden_queries_are_left_out():
    built = visibility_labels(PIXELS)
    assert built.frame.to_numpy().tolist() == MACHINE
    assert not failures(built)


@pytest.mark.parametrize("words", [("yes", "no", "yes"), (True, False, True), (1, 0, 1), ("Seen", "not seen", "TRUE")])
def test_a_complete_set_replaces_every_pixel_label(words):
    built = visibility_labels(PIXELS, votes(*words))
    assert built.frame["seen"].tolist() == [True, False, True]
    assert set(built.frame["source"]) == {"official"}
    assert not failures(built)


@pytest.mark.parametrize("partial", [votes("yes", "no"), votes("yes", "no", None), votes("yes", "no", "", "no")])
def test_a_partial_set_changes_nothing_and_names_what_is_missing(partial):
    built = visibility_labels(PIXELS, partial)
    assert built.frame.to_numpy().tolist() == MACHINE
    assert "2 of 3 queries" in failures(built)["labels_complete"]
    assert failures(built)["labels_complete"].endswith("Missing: q002")
    assert "labels_known" not in failures(built)


def test_model_raters_neither_complete_a_set_nor_outvote_people():
    models = [votes("yes", "no", "no", rater=name, rater_kind="model") for name in "ab"]
    built = visibility_labels(PIXELS, pd.concat([*models, votes("no", "yes")]))
    assert built.frame.to_numpy().tolist() == MACHINE
    assert "6 votes of model raters do not count" in failures(built)["labels_complete"]
    outvoted = visibility_labels(PIXELS, pd.concat([*models, votes("no", "yes", "yes")]))
    assert outvoted.frame["seen"].tolist() == [False, True, True]


def test_unsure_and_tied_queries_are_left_out_and_counted():
    built = visibility_labels(PIXELS, pd.concat([votes("yes", "unsure", "no", rater="a"), votes("no", rater="b")]))
    assert built.frame.to_numpy().tolist() == [["q002", False, 300, "official"]]
    assert (built.facts["n_unsure"], built.facts["n_tied"]) == (1, 1)
    assert "q000" in failures(built)["labels_decided"]


def test_an_unknown_id_is_reported_and_covers_nothing():
    built = visibility_labels(PIXELS, votes("yes", "no", "no").replace("q002", "q2"))
    assert built.facts["label_source"] == "pixels"
    assert "query_id q2" in failures(built)["labels_known"]


def test_an_unknown_word_is_an_error():
    with pytest.raises(InputError, match="'perhaps', which is not one of: yes, no, unsure"):
        visibility_labels(PIXELS, votes("perhaps"))


def test_the_best_threshold_comes_from_a_partial_set_too():
    facts = visibility_labels(pixel_table([0, 60, 300, 500]), votes("no", "no", "yes")).facts
    assert facts["best_threshold"] == {"low_px": 61, "high_px": 300, "n_agree": 3, "n": 3}
    assert facts["n_agree"] == 2


@given(st.lists(st.tuples(st.integers(0, 30), st.booleans())))
def test_no_threshold_beats_the_best(cases):
    pixels, seen = np.array([(1, True), (0, False), *cases]).T
    best = best_threshold(pixels, seen.astype(bool))
    agreeing = {threshold: ((pixels >= threshold) == seen).sum() for threshold in range(1, pixels.max() + 1)}
    assert {agreeing[px] for px in range(best["low_px"], best["high_px"] + 1)} == {best["n_agree"]}
    assert best["n_agree"] == max(agreeing.values())
