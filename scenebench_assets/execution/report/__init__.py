"""What `[exec]` has to say, put together from its tables."""

from dataclasses import replace

import pandas as pd

from scenebench_assets.execution.report import grids, measures
from scenebench_assets.execution.report.blocks import blocks
from scenebench_assets.execution.report.cases import with_cases
from scenebench_assets.execution.report.findings import findings, on_the_inputs, with_interval
from scenebench_assets.execution.report.track import MODELS, Track, tracks_of
from scenebench_assets.execution.verdicts import best_cell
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
    scored = section_of(tracks)
    said, found, numbers = [*scored.findings], [*scored.blocks], dict(scored.numbers)
    if "plans" in tables:
        counts = tables.facts("plans")
        if not tracks:
            advice = "Run them, then point `results` at what the simulator wrote."
            if tables.settings("plans").get("results"):
                advice = "Their results have not been scored yet."
            said.append(
                f"{counts['predictions']:,} predictions come to {counts['plans']:,} distinct plans, which are in "
                f"out/plans/. {advice}"
            )
        frame = pd.DataFrame({"what": _PLAN_COUNTS.values(), "n": [counts[key] for key in _PLAN_COUNTS]})
        caption = "Cells that predict the same targets for a query share one plan, which the simulator runs once."
        columns = [Column("what", "What"), Column("n", "n", "count")]
        found.append(TableBlock("exec_plans", "Plans", caption, frame, columns, "plans", headline=not tracks))
        numbers |= {f"n {key}": f"{counts[key]:,}" for key in _PLAN_COUNTS}
    return with_cases(tables, replace(scored, findings=said, blocks=found, numbers=numbers))


def section_of(tracks: list[Track]) -> Section:
    """All that rests on scores."""
    said = [sentence for track in tracks for sentence in findings(track)]
    said += on_the_inputs(tracks[0].facts) if tracks else []
    found = [block for track in tracks for block in blocks(track)]
    numbers = {key: value for track in tracks for key, value in _numbers(track).items()}
    return Section("exec", "Execution", said, found, numbers, _methods(tracks), _limits(tracks))


def _tracks(tables: Published) -> list[Track]:
    if "exec_summary" not in tables:
        return []
    facts, flips = tables.facts("exec_summary"), pd.DataFrame({"track": []})
    if facts["tracks_by_answer"] and "exec_scores" in tables:
        flips = tables["exec_scores"].dropna(subset="flip_reason")
    frames = {name: tables[name] for name in MODELS if name in tables}
    return tracks_of(frames, facts, flips, tables.settings("exec_summary").get("reference_track"))


def _numbers(track: Track) -> dict[str, str]:
    numbers = {f"n {kind}": f"{track.total(f'n_{kind}'):,}" for kind in ("planned", "error", "missing", "flipped")}
    numbers["n cells"] = f"{len(track.overall):,}"
    numbers["best cell"] = best_cell(track.overall, track.pairs).cell or "undecided"
    if not track.pairs.empty:
        numbers |= {"n pairs": f"{len(track.pairs):,}", "n real gaps": f"{track.pairs['significant'].sum():,}"}
    for _, row in track.overall.iterrows():
        figures = {"n": f"{row['n_planned']:,}", "success": f"{row['sr_c']:.1%}"}
        figures["interval"] = with_interval(row, "sr_c").partition(" ")[2]
        if row["n_scored"]:
            figures["when scored"] = f"{row['sr_c_scored']:.1%}"
        if track.name in track.facts["tracks_by_answer"]:
            figures |= {"strict": f"{row['sr_c_strict']:.1%}", "gain": f"{100 * row['delta']:.1f}"}
        numbers |= {f"{row['cell']} {key}": value for key, value in figures.items()}
    numbers |= grids.numbers(track) | measures.numbers(track)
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
    if any(track.has_seeds for track in tracks):
        methods.append(
            "With several training seeds, the seed is the unit: intervals are Student's over the seeds' rates, "
            "extended to Wilson's at the same variance, and gaps have Welch's test. Seeds are never paired."
        )
    if facts["has_counts"]:
        methods.append("A count or a rate stands for that many unpaired, independent trials.")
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
    if any(((track.pairs["n_common"] == 0) & (track.pairs["test"] != "welch_seeds")).any() for track in tracks):
        limits.append("Unpaired trials are taken to be equally hard for both cells, within each stratum.")
    if any(track.total("n_flipped") for track in tracks):
        limits.append(
            "The strict rate is computed from the same runs. Where those made no attempt to lift a navigate_only "
            "answer, it can be lower than a run made under the strict rule would give."
        )
    if any(track.has_seeds for track in tracks):
        limits.append("Intervals over training seeds cover another training run on these queries, not other queries.")
    elif tracks:
        limits.append(
            "Each result is about this checkpoint alone. Intervals cover the choice of queries, and not another "
            "training or simulator seed."
        )
    return limits
