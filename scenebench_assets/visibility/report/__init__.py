"""What `[visibility]` has to say: findings, numbers for prose, methods, limits and cases."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core.errors import some
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.cells import TOO_SMALL, formatted
from scenebench_assets.report.content import Block, Case, Column, Media, Section
from scenebench_assets.report.review import Task, with_review
from scenebench_assets.stats.proportions import wilson
from scenebench_assets.visibility.claims import ALPHA, COVERAGE, LARGER, SMALLER, UNDECIDED
from scenebench_assets.visibility.estimates import MIN_N
from scenebench_assets.visibility.labels import MEANINGS, SPEC, with_evidence
from scenebench_assets.visibility.report import blocks as blocks_of
from scenebench_assets.visibility.report.blocks import SIDES, Facts, label_words

TASK = Task("visibility", "Is an answer in view in this frame?", SPEC, MEANINGS)
_signed = partial(formatted, column=Column("", "", "signed"))
_plain = partial(formatted, column=Column("", "", "number"))
_VERDICT_WORDS = {
    LARGER: "is larger on unseen than on seen queries",
    SMALLER: "is smaller on unseen than on seen queries",
    UNDECIDED: f"is {UNDECIDED} between unseen and seen queries",
}


def section(tables: Published) -> Section:
    findings: list[str] = []
    blocks: list[Block] = []
    numbers: dict[str, str] = {}
    if "visibility_ablation" in tables:
        cells, facts = tables["visibility_ablation"], tables.facts("visibility_ablation")
        blocks.append(blocks_of.main_table(cells, facts))
        findings += _best_unseen(cells, facts)
        numbers |= _cell_numbers(cells, facts)
    if "visibility_gain" in tables and len(gain := tables["visibility_gain"]):
        blocks.append(blocks_of.gain_table(gain, tables.facts("visibility_gain")))
        findings[:0] = _claims(gain, tables.facts("visibility_gain"))
        numbers |= _gain_numbers(gain)
    if "visibility_thresholds" in tables and len(thresholds := tables["visibility_thresholds"]):
        blocks.append(blocks_of.threshold_figure(thresholds, tables.facts("visibility_thresholds")))
    if "visibility_ablation" in tables:
        blocks.append(blocks_of.interval_table(cells, facts))
    if "visibility_breakdowns" in tables:
        breakdowns, own = tables["visibility_breakdowns"], tables.facts("visibility_breakdowns")
        change = _largest_change(own)
        blocks += blocks_of.breakdown_tables(breakdowns, own, change)
        if own["n_grey"]:
            findings.append(f"Seen queries with under {own['sensitivity_px']:,} px: {own['n_grey']:,}. {change}")
        numbers |= {"n grey zone": f"{own['n_grey']:,}", "sensitivity px": f"{own['sensitivity_px']:,}"}
        numbers |= {f"largest {name} change": _plain(abs(cell["change"])) for name, cell in own["changes"].items()}
    if "visibility_labels" in tables:
        labelled = tables.facts("visibility_labels")
        findings += _label_findings(labelled)
        if best := labelled["best_threshold"]:
            numbers |= {f"best threshold {end}": f"{best[f'{end}_px']:,}" for end in ("low", "high")}
    findings += _score_findings(tables.facts("visibility_scores")) if "visibility_scores" in tables else []
    methods, limits = list(_methods(tables)), list(_limits(tables))
    whole = Section("visibility", "Visibility", findings, blocks, numbers, methods, limits, partial(_cases, tables))
    return with_review(tables, whole, TASK)


def _interval(low: float, high: float) -> str:
    return "no interval" if pd.isna(low) else f"[{_signed(low)}, {_signed(high)}]"


def _claims(gain: pd.DataFrame, facts: Facts) -> Iterator[str]:
    labels = "official labels" if facts["label_source"] == "official" else "pseudo-labels"
    labels += f" on {facts['n_seen']:,} seen and {facts['n_unseen']:,} unseen queries"
    for group, rows in gain.groupby("model_group", sort=False):
        where = f"By {labels}, for the {group} models" if gain["model_group"].nunique() > 1 else f"By {labels}"
        if (rows["too_small"] | rows["ci_low"].isna()).all():
            yield (
                f"{where}, whether memory helps more on unseen queries is {UNDECIDED}: that takes {MIN_N} queries of "
                "each model on each side, from several episodes."
            )
            continue
        parts = [
            f"{words} for {len(found)} of {len(rows)} strategies: {some(map(_gap_words, found), 4)}"
            for verdict, words in _VERDICT_WORDS.items()
            if (found := rows[rows["verdict"] == verdict].to_dict("records"))
        ]
        remedy = " More episodes would narrow the intervals." if (rows["verdict"] == UNDECIDED).any() else ""
        yield f"{where}, the gain over {facts['baseline']} {'. It '.join(parts)}.{remedy}"


def _gap_words(row: dict[Any, Any]) -> str:
    if row["too_small"]:
        return f"{row['strategy']} (too few queries)"
    corrected = ""
    if row["verdict"] == UNDECIDED and row["p"] and row["p"] < ALPHA:
        corrected = f" (p = {_plain(row['p_holm'])} after Holm's correction)"
    return f"{row['strategy']} {_signed(row['gap'])} {_interval(row['ci_low'], row['ci_high'])}{corrected}"


def _best_unseen(cells: pd.DataFrame, facts: Facts) -> Iterator[str]:
    group = cells["model_group"].iloc[0]
    rows = cells[(cells["model_group"] == group) & ~cells["seen"]].set_index("strategy")
    standing = facts["unseen_standings"][group]
    if len(rows) < 2 or not rows["n"].any():
        return
    where = f"On unseen queries ({group} models)" if cells["model_group"].nunique() > 1 else "On unseen queries"
    best, leader = standing["best"], standing["leader"]
    if best == facts["baseline"]:
        claim = f"the baseline {best} does best: it beats every strategy, on {rows.loc[best, 'n']:,} queries."
    elif best:
        top = rows.loc[best]
        claim = (
            f"{best} does best: it beats every other strategy, and {facts['baseline']} by {_signed(top['delta'])} "
            f"{_interval(top['delta_ci_low'], top['delta_ci_high'])}, on {top['n_paired']:,} queries."
        )
    elif leader:
        leads = some(map(_lead_words, standing["unbeaten"]), 3)
        claim = f"which strategy does best is {UNDECIDED}, until more episodes are scored: {leader} is {leads}."
    else:
        claim = f"which strategy does best is {UNDECIDED}, until they are scored on the same queries."
    yield f"{where}, {claim}"
    if standing["unfinished"]:
        lack = f"a kind of query or over {1 - COVERAGE:.0%} of a model's unseen scores"
        yield f"Unfinished and not ranked, for lack of {lack}: {some(standing['unfinished'])}."


def _lead_words(lead: dict[str, Any]) -> str:
    if lead["too_small"]:
        return f"compared with {lead['strategy']} on too few queries ({lead['n']:,})"
    return (
        f"{_signed(lead['gap'])} {_interval(lead['ci_low'], lead['ci_high'])} against {lead['strategy']} "
        f"on {lead['n']:,} queries"
    )


def _largest_change(facts: Facts) -> str:
    if not facts["n_grey"]:
        return "No cell changes."
    if not facts["changes"]:
        return "No seen query is left."
    name, cell = max(facts["changes"].items(), key=lambda item: abs(item[1]["change"]))
    return (
        f"Without them the largest change in a cell is {_signed(cell['change'])}, in the {SIDES[cell['seen']]} "
        f"{'Δ' if name == 'delta' else name} of {cell['strategy']} (models: {cell['model_group']})."
    )


def _label_findings(facts: Facts) -> Iterator[str]:
    if facts["label_source"] == "official":
        yield (
            f"People labelled all {facts['n_in_scope']:,} queries, and the tables use their labels. On neither side: "
            f"{facts['n_unsure']:,} unsure and {facts['n_tied']:,} tied."
        )
    else:
        yield (
            f"The tables rest on {label_words(facts)}. People have labelled {facts['n_labelled']:,} of "
            f"{facts['n_in_scope']:,} queries, and their labels take over once they cover all."
        )
    if best := facts["best_threshold"]:
        span = " to ".join(f"{px:,}" for px in sorted({best["low_px"], best["high_px"]}))
        low, high = wilson(best["n_agree"], best["n"])
        yield (
            f"A threshold of {span} px matches people on {best['n_agree']:,} of {best['n']:,} queries "
            f"({best['n_agree'] / best['n']:.1%} [{low:.1%}, {high:.1%}]), where {facts['threshold_px']:,} px matches "
            f"on {facts['n_agree']:,}. It was fitted to those labels, so expect less on new ones."
        )


def _score_findings(facts: Facts) -> Iterator[str]:
    if facts["n_missing_scores"]:
        yield (
            f"{facts['n_missing_scores']:,} scores are missing, so some means are over fewer queries or models than "
            "others. Each Δ is paired with the baseline, but two strategies' Δ may be over different queries."
        )
    if facts["ungrouped_models"]:
        yield f"In no model group, and so only in the table of each model: {some(facts['ungrouped_models'])}."


def _mark(row: dict[Any, Any]) -> str:
    return TOO_SMALL if row["too_small"] else ""


def _cell_numbers(cells: pd.DataFrame, facts: Facts) -> dict[str, str]:
    numbers = {f"n {name}": f"{facts[f'n_{name}']:,}" for name in ("seen", "unseen", "hidden")}
    numbers |= {"threshold px": f"{facts['threshold_px']:,}", "labels": label_words(facts).partition(" (")[0]}
    for group in facts["model_groups"]:
        numbers[f"{group} best unseen"] = facts["unseen_standings"][group]["best"] or UNDECIDED
    for row in cells.to_dict("records"):
        key, mark = f"{row['model_group']} {row['strategy']} {SIDES[row['seen']]}", _mark(row)
        numbers[f"{key} loc"] = _plain(row["loc"]) + mark
        if row["strategy"] != facts["baseline"]:
            numbers[f"{key} delta"] = _signed(row["delta"]) + mark
            numbers[f"{key} delta interval"] = _interval(row["delta_ci_low"], row["delta_ci_high"])
    return numbers


def _gain_numbers(gain: pd.DataFrame) -> dict[str, str]:
    numbers = {}
    for row in gain.to_dict("records"):
        key = f"{row['model_group']} {row['strategy']} gap"
        numbers[key] = _signed(row["gap"]) + _mark(row)
        numbers[f"{key} verdict"] = row["verdict"]
        numbers[f"{key} interval"] = _interval(row["ci_low"], row["ci_high"])
    return numbers


def _methods(tables: Published) -> Iterator[str]:
    if "tracked_pixels" in tables:
        facts = tables.facts("tracked_pixels")
        yield (
            f"The pixel label calls a query seen when its largest answer has at least {facts['threshold_px']:,} px in "
            f"{facts['camera']}, on the last frame with computed counts at or before the query. That frame is at most "
            f"{facts['largest_lag_frames']:,} frames early."
        )
        if outer := facts["episode_columns"][:-1]:
            yield f"episode_id restarts within {' and '.join(outer)}, so an episode is named by these together."
    if "visibility_ablation" in tables:
        facts = tables.facts("visibility_ablation")
        groups = "; ".join(f"{group}: {some(models, 12)}" for group, models in facts["model_groups"].items())
        yield f"A group's loc is the plain mean of its models' means ({groups})."
        yield (
            f"Δ pairs each score with that of {facts['baseline']} for the same query and model. Intervals are 95%, "
            "by the jackknife over episodes (CR3) with Bell and McCaffrey's degrees of freedom. The unseen-minus-seen "
            "gain treats an episode with queries on both sides as one cluster, and is called larger or smaller where "
            f"its Holm-corrected p is under {ALPHA}. A strategy is called best where its paired interval against "
            f"every other is above zero. Cells that rest on under {MIN_N} queries are marked, and support no claim."
        )


def _limits(tables: Published) -> Iterator[str]:
    if "visibility_labels" in tables and tables.facts("visibility_labels")["label_source"] != "official":
        yield "Seen and unseen are machine labels from a pixel count. Enough pixels may still be hard to make out."
    yield "Seen and unseen queries are different queries, so more than visibility may set them apart."
    yield "Intervals hold for these models and for one comparison at a time."
    if "visibility_frames" not in tables:
        yield "No query has a picture, which the `videos` setting adds."


def _cases(tables: Published) -> list[Case]:
    if "tracked_pixels" not in tables:
        return []
    queries = tables["tracked_pixels"]
    frames = None
    if "visibility_frames" in tables and "visibility_frames" not in tables.stale:
        frames = tables["visibility_frames"]
        queries = queries.merge(frames, how="left", on="query_id")
    queries = with_evidence(queries, frames, tables.facts("tracked_pixels")["camera"])
    official: dict[str, bool] | None = None
    if "visibility_labels" in tables and tables.facts("visibility_labels")["label_source"] == "official":
        official = tables["visibility_labels"].set_index("query_id")["seen"].to_dict()
    rows = queries.astype(object).where(queries.notna(), None).to_dict("records")
    return [_case(row, official) for row in rows]


def _case(row: dict[Any, Any], official: dict[str, bool] | None) -> Case:
    query_id, hidden = row["query_id"], row["hidden"]
    where = row["episode_id"] if hidden else f"{row['episode_id']}, frame {row['frame']}"
    texts = {"Question": row["question"], "Objects": ", ".join(row["answers"]), "Episode": where}
    facets = {"pixel label": "hidden" if hidden else SIDES[row["seen"]], "kind": row["kind"]}
    if official is not None and not hidden:
        facets["official label"] = SIDES[official[query_id]] if query_id in official else "left out"
    details = {"Pixels": not hidden and f"{row['pixels']:,} ({row['answer_id']})", "No picture": row.get("problem")}
    return Case(
        query_id,
        {"query_id": query_id},
        [Media(Path("media/visibility", row["image"]), where)] if row.get("image") else [],
        texts={name: text for name, text in texts.items() if text},
        facets={name: text for name, text in facets.items() if text},
        details={name: text for name, text in details.items() if text},
        to_review=not hidden,
        evidence={} if hidden else {SPEC.evidence: row[SPEC.evidence]},
    )
