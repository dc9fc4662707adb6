"""What `[visibility]` has to say: findings, numbers for prose, methods, limits and cases."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core.errors import some
from scenebench_assets.core.published import Published
from scenebench_assets.report.cells import formatted
from scenebench_assets.report.content import Block, Case, Column, Media, Section
from scenebench_assets.report.lanes import visibility_tables as blocks_of
from scenebench_assets.report.lanes.visibility_tables import SIDES, Facts, label_words
from scenebench_assets.stats.proportions import wilson
from scenebench_assets.visibility.estimates import MIN_N

_signed = partial(formatted, column=Column("", "", "signed"))
_plain = partial(formatted, column=Column("", "", "number"))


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
    return Section("visibility", "Visibility", findings, blocks, numbers, methods, limits, partial(_cases, tables))


def _interval(low: float, high: float) -> str:
    return "no interval" if pd.isna(low) else f"[{_signed(low)}, {_signed(high)}]"


def _claims(gain: pd.DataFrame, facts: Facts) -> Iterator[str]:
    labels = "official labels" if facts["label_source"] == "official" else "pseudo-labels"
    for group, rows in gain.groupby("model_group", sort=False):
        where = f"By {labels}, for the {group} models" if gain["model_group"].nunique() > 1 else f"By {labels}"
        usable = rows[~rows["too_small"] & rows["ci_low"].notna()]
        if usable.empty:
            yield f"{where}, there are too few queries or episodes to say whether memory helps more on unseen queries."
            continue
        clear = usable[usable["p_holm"] < 0.05]
        more, less = (clear["gap"] > 0).sum(), clear.loc[clear["gap"] < 0, "strategy"]
        top = usable.loc[usable["gap"].idxmax()]
        yield (
            f"{where}, the gain over {facts['baseline']} is larger on unseen than on seen queries for {more} "
            f"of {len(rows)} strategies{f', and smaller for {some(less)}' * bool(len(less))} "
            f"(Holm-corrected p < 0.05). The highest "
            f"unseen-minus-seen gain is that of {top['strategy']}: {_signed(top['gap'])} "
            f"{_interval(top['ci_low'], top['ci_high'])}, on {top['n_unseen']:,} unseen and {top['n_seen']:,} seen."
        )


def _best_unseen(cells: pd.DataFrame, facts: Facts) -> Iterator[str]:
    group = cells["model_group"].iloc[0]
    rows = cells[(cells["model_group"] == group) & ~cells["seen"] & ~cells["too_small"]]
    # Ranked by the paired difference, because `loc` may be over different queries where scores are missing.
    if len(rows := rows[rows["strategy"] != facts["baseline"]]):
        top = rows.loc[rows["delta"].idxmax()]
        models = f" ({group} models)" * (cells["model_group"].nunique() > 1)
        yield (
            f"On unseen queries{models}, {top['strategy']} does best against {facts['baseline']}: "
            f"{_signed(top['delta'])} {_interval(top['delta_ci_low'], top['delta_ci_high'])}, "
            f"on {top['n_paired']:,} queries."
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
            f"People labelled all {facts['n_in_scope']:,} queries, and the tables use their labels. Left out: "
            f"{facts['n_unsure']:,} unsure and {facts['n_tied']:,} tied."
        )
    else:
        yield (
            f"The tables rest on {label_words(facts)}. People have labelled {facts['n_labelled']:,} of "
            f"{facts['n_in_scope']:,} queries, and their labels take over once they cover all."
        )
    if best := facts["best_threshold"]:
        span = f"{best['low_px']:,}" + f" to {best['high_px']:,}" * (best["high_px"] > best["low_px"])
        low, high = wilson(best["n_agree"], best["n"])
        yield (
            f"A threshold of {span} px matches people best: on {best['n_agree']:,} of {best['n']:,} queries "
            f"({best['n_agree'] / best['n']:.1%} [{low:.1%}, {high:.1%}]), where {facts['threshold_px']:,} px matches "
            f"on {facts['n_agree']:,}. It was fitted to those labels, so expect less on new ones."
        )


def _score_findings(facts: Facts) -> Iterator[str]:
    if facts["n_missing_scores"]:
        yield (
            f"{facts['n_missing_scores']:,} scores are missing, so some means are over fewer queries or models than "
            "others. Compare strategies by Δ, which is paired."
        )
    if facts["ungrouped_models"]:
        yield f"In no model group, and so only in the table of each model: {some(facts['ungrouped_models'])}."


def _cell_numbers(cells: pd.DataFrame, facts: Facts) -> dict[str, str]:
    numbers = {f"n {name}": f"{facts[f'n_{name}']:,}" for name in ("seen", "unseen", "hidden")}
    numbers |= {"threshold px": f"{facts['threshold_px']:,}", "labels": label_words(facts).partition(" (")[0]}
    for row in cells.to_dict("records"):
        key, mark = f"{row['model_group']} {row['strategy']} {SIDES[row['seen']]}", "†" * row["too_small"]
        numbers[f"{key} loc"] = _plain(row["loc"]) + mark
        if row["strategy"] != facts["baseline"]:
            numbers[f"{key} delta"] = _signed(row["delta"]) + mark
            numbers[f"{key} delta interval"] = _interval(row["delta_ci_low"], row["delta_ci_high"])
    return numbers


def _gain_numbers(gain: pd.DataFrame) -> dict[str, str]:
    numbers = {}
    for row in gain.to_dict("records"):
        key = f"{row['model_group']} {row['strategy']} gap"
        numbers[key] = _signed(row["gap"]) + "†" * row["too_small"]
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
    if "visibility_ablation" in tables:
        facts = tables.facts("visibility_ablation")
        groups = "; ".join(f"{group}: {some(models, 12)}" for group, models in facts["model_groups"].items())
        yield f"A group's loc is the plain mean of its models' means ({groups})."
        yield (
            f"Δ pairs each score with that of {facts['baseline']} for the same query and model. Intervals are 95%, "
            "cluster-robust by episode with a t quantile. The unseen-minus-seen gain treats an episode with queries "
            f"on both sides as one cluster. Cells that rest on under {MIN_N} queries are marked."
        )


def _limits(tables: Published) -> Iterator[str]:
    if "visibility_labels" in tables and tables.facts("visibility_labels")["label_source"] != "official":
        yield "Seen and unseen are machine labels from a pixel count. Enough pixels may still be hard to make out."
    yield "Seen and unseen queries are different queries, so more than visibility may set them apart."
    yield "Intervals hold for these models and for one comparison at a time. With few episodes they run narrow."
    if "visibility_frames" not in tables:
        yield "No query has a picture, which the `videos` setting adds."


def _cases(tables: Published) -> list[Case]:
    if "tracked_pixels" not in tables:
        return []
    queries = tables["tracked_pixels"]
    if "visibility_frames" in tables and "visibility_frames" not in tables.stale:
        queries = queries.merge(tables["visibility_frames"], how="left", on="query_id")
    official: dict[str, bool] | None = None
    if "visibility_labels" in tables and tables.facts("visibility_labels")["label_source"] == "official":
        official = tables["visibility_labels"].set_index("query_id")["seen"].to_dict()
    rows = queries.astype(object).where(queries.notna(), None).to_dict("records")
    return [_case(row, official) for row in rows]


def _case(row: dict[Any, Any], official: dict[str, bool] | None) -> Case:
    query_id, hidden = row["query_id"], row["hidden"]
    where = row["episode_id"] + f", frame {row['frame']}" * (not hidden)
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
    )
