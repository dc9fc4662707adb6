"""What `[exec]` has to say: who leads, whether the rule changed the ranking, and which gaps are real."""

from typing import Any

import pandas as pd

from scenebench_assets.core.errors import some
from scenebench_assets.execution.pairs import left_out
from scenebench_assets.execution.report.blocks import Track, blocks
from scenebench_assets.execution.schemas import TRACKS, ExecPairs
from scenebench_assets.execution.verdicts import best_cell, holds_when_scored
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Column, Section, TableBlock
from scenebench_assets.stats.gaps import ALPHA

_PLAN_COUNTS = {
    "predictions": "Predictions",
    "abstentions": "Abstentions, which need no plan",
    "plans": "Distinct plans",
    "lifted": "Plans scored lifted",
    "reached_only": "Plans scored reached_only",
    "with_navigate_only": "Plans holding a navigate_only answer",
    "mixed": "Plans with answers of both kinds",
}


def section(tables: Published) -> Section:
    tracks = _tracks(tables)
    findings = [sentence for track in tracks for sentence in _findings(track)]
    found = [block for track in tracks for block in blocks(track)]
    numbers = {key: value for track in tracks for key, value in _numbers(track).items()}
    if tracks:
        findings += _on_the_inputs(tracks[0].facts)
    if "plans" in tables:
        counts = tables.facts("plans")
        if not tracks:
            findings.append(
                f"{counts['predictions']:,} predictions come to {counts['plans']:,} distinct plans, which are in "
                "out/plans/. Run them, then point `results` at what the simulator wrote."
            )
        frame = pd.DataFrame({"what": _PLAN_COUNTS.values(), "n": [counts[key] for key in _PLAN_COUNTS]})
        caption = "Cells that predict the same targets for a query share one plan, which the simulator runs once."
        columns = [Column("what", "What"), Column("n", "n", "count")]
        found.append(TableBlock("exec_plans", "Plans", caption, frame, columns, "plans", headline=not tracks))
        numbers |= {f"n {key}": f"{counts[key]:,}" for key in _PLAN_COUNTS}
    return Section("exec", "Execution", findings, found, numbers, _methods(tracks), _limits(tracks))


def _tracks(tables: Published) -> list[Track]:
    if "exec_summary" not in tables:
        return []
    summary, none = tables["exec_summary"], pd.DataFrame({"track": []})
    pairs = pd.DataFrame(columns=list(ExecPairs.to_schema().columns)).astype({"significant": bool})
    if "exec_pairs" in tables:
        pairs = tables["exec_pairs"]
    flips = tables["exec_scores"].dropna(subset="flip_reason") if "exec_scores" in tables else none
    names = [name for name in TRACKS if name in set(summary["track"])]
    return [
        Track(
            name,
            "" if name == names[0] else name,
            summary[summary["track"] == name],
            pairs[pairs["track"] == name],
            flips[flips["track"] == name],
            tables.facts("exec_summary"),
        )
        for name in names
    ]


def _with_interval(row: Any, rate: str, prefix: str = "") -> str:
    return f"{row[rate]:.1%} [{100 * row[f'{prefix}ci_low']:.1f}, {100 * row[f'{prefix}ci_high']:.1f}]"


def _findings(track: Track) -> list[str]:
    sentences = [" ".join([*_on_the_leader(track), *track.caveats]), *_on_the_rule(track), *_on_gaps(track)]
    if unscored := track.total("n_error") + track.total("n_missing"):
        sentence = (
            f"{unscored:,} of {track.total('n_planned'):,} planned queries count as failures without a score: "
            f"{track.total('n_error'):,} errors and {track.total('n_missing'):,} missing."
        )
        worst = track.overall.loc[(track.overall["sr_c_scored"] - track.overall["sr_c"]).fillna(0).idxmax()]
        if worst["n_scored"]:
            sentence += (
                f" Leaving them out takes {worst['cell']} from {worst['sr_c']:.1%} to "
                f"{_with_interval(worst, 'sr_c_scored', 'scored_')} of {worst['n_scored']:,}."
            )
        sentences.append(sentence)
    return [f"{track.label.capitalize()} track: {sentence}" if track.label else sentence for sentence in sentences]


def _on_the_inputs(facts: dict[str, Any]) -> list[str]:
    sentences = []
    if lost := facts["lost"]:
        sentences.append(f"Some results were lost, so these rates may not cover the whole benchmark. {some(lost, 3)}.")
    if facts["episodes_restart"]:
        sentences.append(
            "episode_id starts again in each task, so an episode is one number within one task. If tasks share their "
            'episodes, add episode_id = "episode_id" under [exec.columns].'
        )
    if count := facts["errors_that_are_measurements"]:
        sentences.append(f"The numbers in the error column ({count:,}) are read as measurements, and not as crashes.")
    return sentences


def _on_the_leader(track: Track) -> list[str]:
    first = track.overall.iloc[0]
    lead = f"{first['cell']} succeeds on {first['n_success']:,} of {first['n_planned']:,} queries, "
    lead += _with_interval(first, "sr_c")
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
    count = f"{len(real):,} of {len(pairs):,} pairs of cells differ ({track.tests}, Holm-corrected p < {ALPHA})"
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
    size = f"{gap:.1f} points [{low:.1f}, {high:.1f}] on {trials}".replace("-", "−")
    if pair["significant"]:
        return f"{ahead} beats {behind} by {size}"
    return f"The gap from {behind} up to {ahead}, {size}, is undecided"


def _numbers(track: Track) -> dict[str, str]:
    numbers = {f"n {kind}": f"{track.total(f'n_{kind}'):,}" for kind in ("planned", "error", "missing", "flipped")}
    numbers["n cells"] = f"{len(track.overall):,}"
    numbers["best cell"] = best_cell(track.overall, track.pairs).cell or "undecided"
    if not track.pairs.empty:
        numbers |= {"n pairs": f"{len(track.pairs):,}", "n real gaps": f"{track.pairs['significant'].sum():,}"}
    for _, row in track.overall.iterrows():
        figures = {"n": f"{row['n_planned']:,}", "success": f"{row['sr_c']:.1%}"}
        figures["interval"] = _with_interval(row, "sr_c").partition(" ")[2]
        if row["n_scored"]:
            figures["when scored"] = f"{row['sr_c_scored']:.1%}"
        if track.name in track.facts["tracks_by_answer"]:
            figures |= {"strict": f"{row['sr_c_strict']:.1%}", "gain": f"{100 * row['delta']:.1f}"}
        numbers |= {f"{row['cell']} {key}": value for key, value in figures.items()}
    return {f"{track.label} {key}".strip(): value for key, value in numbers.items()}


def _methods(tracks: list[Track]) -> list[str]:
    if not tracks:
        return []
    facts = tracks[0].facts
    methods = [
        f"A cell's denominator is {facts['denominator']}. Errors and missing results count as failures.",
        "Rates have 95% Wilson intervals. Where queries share an episode, n is replaced by an effective sample size "
        "from the variance between episodes.",
    ]
    if any(not track.pairs.empty for track in tracks):
        methods.append(
            f"A gap is real where its Holm-corrected p is below {ALPHA}. A cell is called the best only where all are "
            "ranked and it has a real gap over every other, with errors and missing results and without."
        )
    if any(track.by_answer for track in tracks):
        methods.append(
            "An answer must be lifted, unless its query is reached_only or not pickable, or it lies on the floor, has "
            "pick_fail or is marked navigate_only. Then it must be reached."
        )
    if facts["reach_radius_m"]:
        methods.append(f"An answer is reached when the robot lifts it or comes within {facts['reach_radius_m']:g} m.")
    return methods


def _limits(tracks: list[Track]) -> list[str]:
    limits = []
    if tracks and (count := tracks[0].facts["queries_not_run"]):
        limits.append(f"{count:,} queries have no prediction or result from any cell, and are in no denominator.")
    if any((track.pairs["n_common"] == 0).any() for track in tracks):
        limits.append("Unpaired trials are taken to be equally hard for both cells, within each stratum.")
    if any(track.total("n_flipped") for track in tracks):
        limits.append(
            "The strict rate is computed from the same runs. Where those made no attempt to lift a navigate_only "
            "answer, it can be lower than a run made under the strict rule would give."
        )
    if tracks:
        limits.append("Intervals cover the choice of queries. They do not cover another training or simulator seed.")
    return limits
