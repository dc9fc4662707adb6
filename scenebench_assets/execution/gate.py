"""Whether a candidate is shown to be no more than a margin worse than a baseline."""

from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.execution.comparing import Design
from scenebench_assets.execution.settings import Gate
from scenebench_assets.execution.trials import Trials, by_track
from scenebench_assets.stats.proportions import Z_95

NO_REGRESSION = Check("no_regression", "error", "The interval rules out a drop of more than the gate's margin.")


def check_gate(scores: pd.DataFrame, gate: Gate, *, paired: bool = True) -> TableResult:
    """The `exec_gate` table, from `exec_scores`: a row for each track that the gate applies to."""
    for setting, column in (("track", "track"), ("baseline", "cell"), ("candidate", "cell")):
        name = getattr(gate, setting)
        if name is not None and name not in (known := list(scores[column].unique())):
            raise InputError(f"[exec.gate] {setting}: there is no {column} {name!r}. There are: {some(known, 20)}")
        if setting == "track" and name is not None:
            scores = scores[scores["track"] == name]
    rows = [
        {"track": track, "baseline": gate.baseline, "candidate": gate.candidate, "margin": gate.margin}
        | _judged(own[own["cell"].isin([gate.baseline, gate.candidate])], gate, paired)
        for track, own in by_track(scores)
        if (own["cell"] == gate.baseline).any()
    ]
    frame = pd.DataFrame(rows)
    failed = frame[frame["verdict"] != "passed"]
    shown = frame if failed.empty else failed
    message = " ".join(describe(row, len(frame) > 1) for _, row in shown.iterrows())
    return TableResult(
        frame, [NO_REGRESSION.passed(message) if failed.empty else NO_REGRESSION.failed(message, failed)]
    )


def _judged(scores: pd.DataFrame, gate: Gate, paired: bool) -> dict[str, Any]:
    design = Design(trials := Trials.of(scores), paired)
    of_baseline = trials.cell == trials.cells.get_loc(gate.baseline)
    row = _compared(design, np.ones_like(of_baseline), gate.candidate)
    row["n_unmatched"] = int(of_baseline.sum()) - row["n_baseline"]
    if not row["n_baseline"]:
        return row | dict.fromkeys(("gap", "gap_ci_low", "gap_ci_high", "test")) | {"verdict": "undecided"}
    # The baseline's errors must not lower the bar, nor may the candidate pass by leaving out what is hard.
    low = min(row["gap_ci_low"], _compared(design, trials.scored | ~of_baseline, gate.candidate)["gap_ci_low"])
    if row["test"] not in ("mcnemar", "sign_flip"):
        low = min(low, _on_the_baselines_mix(design, of_baseline, row["gap"] - row["gap_ci_low"]))
    unmatched = row["n_unmatched"] / of_baseline.sum()
    low = low * (1 - unmatched) - unmatched
    verdict = "passed" if low >= -gate.margin else "worse" if row["gap_ci_high"] < 0 else "undecided"
    return row | {"gap_ci_low": low, "verdict": verdict}


def _compared(design: Design, counted: np.ndarray, candidate: str) -> dict[str, Any]:
    """From the candidate's side."""
    found = {name: column[0].item() for each in design.compare(counted) for name, column in each.columns().items()}
    if not found.get("n_a"):
        return {"n_baseline": 0, "n_candidate": 0, "gap_ci_low": -1.0}
    sign, sizes = (1, ("n_a", "n_b")) if design.trials.cells[0] == candidate else (-1, ("n_b", "n_a"))
    gaps = ("gap_ci_low", "gap", "gap_ci_high")
    row = dict(zip(gaps, sorted(sign * found[name] + 0.0 for name in gaps), strict=True))
    return row | {"n_candidate": found[sizes[0]], "n_baseline": found[sizes[1]], "test": found["test"]}


def _on_the_baselines_mix(design: Design, of_baseline: np.ndarray, margin: float) -> float:
    """The lower bound with each task weighted as the baseline ran it. The test discounts one with few trials."""
    blocks, won = design.blocks, design.trials.success
    n, wins = (
        np.array([np.bincount(blocks, values * side) for side in (of_baseline, ~of_baseline)]) for values in (1, won)
    )
    n, wins = (each[:, n.all(axis=0)] for each in (n, wins))
    shares = n / n.sum(axis=1, keepdims=True)
    if np.allclose(*shares):
        return 1.0
    smoothed = (wins + shares[0]) / (n + 2 * shares[0])
    error = np.sqrt((shares[0] ** 2 * smoothed * (1 - smoothed) / n).sum())
    return max(-1.0, float(shares[0] @ np.diff(wins / n, axis=0)[0] - max(margin, Z_95 * error)))


def describe(row: pd.Series, name_track: bool) -> str:
    """A row of `exec_gate` in a sentence or two."""
    start = f"The gate{f' on {row["track"]}' if name_track else ''} says {row['verdict']}:"
    if not row["n_baseline"]:
        return f"{start} {row['candidate']} has no trials to compare with {row['baseline']}'s."
    figures = "{:+.1f} points [{:+.1f}, {:+.1f}]".format(*(100 * row[["gap", "gap_ci_low", "gap_ci_high"]]))
    drop = f"a drop of more than {100 * row['margin']:g} points"
    verdict = f"which rules out {drop}" if row["verdict"] == "passed" else f"which does not rule out {drop}"
    sentence = (
        f"{start} {row['candidate']} less {row['baseline']} is {figures.replace('-', '−')} on {row['n_candidate']:,} "
        f"and {row['n_baseline']:,} trials, {verdict}."
    )
    if row["n_unmatched"]:
        sentence += f" The lower bound counts as lost the {row['n_unmatched']:,} trials that only the baseline ran."
    elif row["verdict"] == "undecided":
        sentence += f" More {'seeds' if row['test'] == 'welch_seeds' else 'trials'} could decide it."
    return sentence
