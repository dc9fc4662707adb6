"""The sentences of `[exec]`: who leads, whether the rule changed the ranking, and which gaps are real."""

from typing import Any

import pandas as pd

from scenebench_assets.core.errors import some
from scenebench_assets.execution.gate import describe
from scenebench_assets.execution.pairs import left_out
from scenebench_assets.execution.report import measures
from scenebench_assets.execution.report.track import Track, tests_in
from scenebench_assets.execution.verdicts import best_cell, holds_when_scored
from scenebench_assets.stats.gaps import ALPHA


def with_interval(row: Any, rate: str, prefix: str = "") -> str:
    return f"{row[rate]:.1%} [{100 * row[f'{prefix}ci_low']:.1f}, {100 * row[f'{prefix}ci_high']:.1f}]"


def findings(track: Track) -> list[str]:
    sentences = [" ".join([*_on_the_leader(track), *track.caveats]), *_on_the_rule(track), *_on_gaps(track)]
    sentences[1:1] = [describe(row, name_track=False) for _, row in track.gate.iterrows()]
    sentences += [*_on_reversals(track), *measures.findings(track)]
    if unscored := track.total("n_error") + track.total("n_missing"):
        sentence = (
            f"{unscored:,} of {track.total('n_planned'):,} planned queries count as failures without a score: "
            f"{track.total('n_error'):,} errors and {track.total('n_missing'):,} missing."
        )
        worst = track.overall.loc[(track.overall["sr_c_scored"] - track.overall["sr_c"]).fillna(0).idxmax()]
        if worst["n_scored"]:
            sentence += (
                f" Leaving them out takes {worst['cell']} from {worst['sr_c']:.1%} to "
                f"{with_interval(worst, 'sr_c_scored', 'scored_')} of {worst['n_scored']:,}."
            )
        sentences.append(sentence)
    return [f"{track.label.capitalize()} track: {sentence}" if track.label else sentence for sentence in sentences]


def on_the_inputs(facts: dict[str, Any]) -> list[str]:
    sentences = []
    if lost := facts["lost"]:
        sentences.append(f"Some results were lost, so these rates may not cover the whole benchmark. {some(lost, 3)}.")
    if facts["episodes_restart"]:
        sentences.append(
            "episode_id starts again in each task, so an episode is one number within one task. If tasks share their "
            'episodes, add episode_id = "episode_id" under [exec.columns].'
        )
    if count := facts["blank_counts"]:
        sentences.append(f"Rows that hold no count, or only sum up the others, are left out: {count:,}.")
    if count := facts["errors_that_are_measurements"]:
        sentences.append(f"The numbers in the error column ({count:,}) are read as measurements, and not as crashes.")
    return sentences


def _on_the_leader(track: Track) -> list[str]:
    first = track.overall.iloc[0]
    lead = f"{first['cell']} succeeds on {first['n_success']:,} of {first['n_planned']:,} queries"
    lead += f"{'' if track.label else track.where}, {with_interval(first, 'sr_c')}"
    if pd.notna(first["seed_sd"]):
        lead += f" over {first['n_seeds']:,} training seeds"
    if len(track.overall) == 1:
        return [f"{lead}."]
    best = best_cell(track.overall, track.pairs)
    if best.cell is not None:
        return [f"{lead}, the best of {len(track.overall):,} cells."]
    if len(leaders := track.overall.loc[track.overall["rank"] == 1, "cell"]) > 1:
        lead += f", level with {some(leaders.iloc[1:], 3)}"
    return [f"{lead}.", f"The winner is undecided: {best.doubt}"]


def _on_the_rule(track: Track) -> list[str]:
    if not track.by_answer:
        return []
    if not track.total("n_flipped"):
        return ["The per-answer rule and the strict rule agree on every query."]
    sentence = (
        f"The per-answer rule turns {track.total('n_flipped'):,} of {track.total('n_planned'):,} results from failure "
        f"to success, by up to {100 * track.overall['delta'].max():.1f} points a cell."
    )
    ranked = track.overall.dropna(subset="rank")
    if len(ranked) < 2:
        return [sentence]
    moved = ranked[ranked["rank"] != ranked["rank_strict"]].astype({"rank": int, "rank_strict": int})
    moves = some(
        (f"{cell} from {old} to {new}" for cell, old, new in moved[["cell", "rank_strict", "rank"]].to_numpy()), 4
    )
    return [f"{sentence} {f'The ranking changes: {moves}.' if moves else 'The ranking does not change.'}"]


def _on_gaps(track: Track) -> list[str]:
    pairs = track.pairs
    if pairs.empty:
        return []
    real = pairs[pairs["significant"]]
    count = f"{len(real):,} of {len(pairs):,} pairs of cells differ ({tests_in(pairs)}, Holm-corrected p < {ALPHA})"
    sentences = [f"{count}." if len(real) == len(pairs) else f"{count}, with {len(pairs) - len(real):,} undecided."]
    named = real if len(pairs) > 1 else pairs
    if not named.empty:
        sentences.append(f"{'; '.join(_gap(pair) for _, pair in named.head(2).iterrows())}.")
    if (firm := holds_when_scored(pairs).sum()) < len(real):
        sentences.append(f"With errors and missing results left out, {firm:,} of the real gaps remain.")
    if pairs["n_left_out"].any():
        most = pairs.loc[pairs["n_left_out"].idxmax()]
        sentences.append(
            f"Comparing {most['cell_a']} with {most['cell_b']} leaves out {left_out(most)}, which only one of them ran."
        )
        if (others := (pairs["n_left_out"] > 0).sum() - 1) > 0:
            sentences.append(f"Other pairs that leave some out: {others:,}.")
    return [" ".join(sentences)]


def _gap(pair: pd.Series) -> str:
    """From the side of the cell that the gap favours."""
    ahead, behind = pair["cell_a"], pair["cell_b"]
    gap, low, high = (100 * pair[key] for key in ("gap", "gap_ci_low", "gap_ci_high"))
    if gap < 0:
        ahead, behind, gap, low, high = behind, ahead, -gap, -high, -low
    trials = (
        f"{pair['n_common']:,} common queries" if pair["n_common"] else f"{pair['n_a'] + pair['n_b']:,} unpaired trials"
    )
    if pair["test"] == "welch_seeds":
        trials = f"{pair['n_a'] + pair['n_b']:,} trials, with the seed as the unit"
    size = f"{gap:.1f} points [{low:.1f}, {high:.1f}] on {trials}".replace("-", "−")
    if pair["significant"]:
        return f"{ahead} beats {behind} by {size}"
    return f"The gap from {behind} up to {ahead}, {size}, is undecided"


def _on_reversals(track: Track) -> list[str]:
    """Pairs in which each cell has a real gap over the other somewhere."""
    real = track.stratum_pairs[track.stratum_pairs["significant"]]
    worse = real["cell_b"].where(real["better"] == real["cell_a"], real["cell_a"])
    wins = real[["stratum", "better"]].assign(worse=worse).drop_duplicates(["better", "worse"])
    both = wins.merge(wins, left_on=["better", "worse"], right_on=["worse", "better"])
    both = both[both["better_x"] < both["better_y"]]
    if both.empty:
        return []
    first = both.iloc[0]
    sentence = (
        f"A gap changes sign: {first['better_x']} beats {first['better_y']} in {first['stratum_x']}, and loses to it "
        f"in {first['stratum_y']}."
    )
    return [sentence + (f" Other pairs that do so: {len(both) - 1:,}." if len(both) > 1 else "")]
