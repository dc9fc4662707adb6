"""Whether a policy needs its instructions: telltale texts, look-alike scenes, and hidden levels."""

from typing import Any

import pandas as pd

from scenebench_assets.audit.claims import FEWEST_CLUSTERS, UNDECIDED, gap_is_real
from scenebench_assets.audit.report.wording import counted
from scenebench_assets.audit.shortcuts.texts import FREQUENT
from scenebench_assets.core.errors import some
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Column, GalleryBlock, Media, SectionDraft, TableBlock

_ROLLOUTS = {"single_window": "in single windows with true feedback", "autoregressive": "in autoregressive rollouts"}


def add_l1_texts(draft: SectionDraft, tables: Published) -> None:
    facts = tables.facts("l1_texts")
    names = {"distinct texts": "n_distinct", "frequent texts": "n_frequent", "one-source texts": "n_one_source"}
    draft.numbers |= {name: f"{facts[key]:,}" for name, key in names.items()}
    text = f"The sample has {counted(facts['n_distinct'], 'distinct atomic-action text')}."
    if len(tables.settings("l1_texts")["sources"]) > 1:
        text += (
            f" Of the {facts['n_frequent']:,} seen at least {FREQUENT} times, {facts['n_one_source']:,} occur in one "
            "source only, among the sampled windows."
        )
    if facts["n_without_text"]:
        text += f" Windows without one: {facts['n_without_text']:,}."
    draft.findings.append(text)


def add_scene_pairs(draft: SectionDraft, tables: Published) -> None:
    pairs, facts = tables["scene_pairs"], tables.facts("scene_pairs")
    left_out = facts["n_candidates"] - facts["n_compared"]
    if pairs.empty and left_out:
        draft.numbers["scene pairs"] = UNDECIDED
        draft.limits.append(
            f"Whether there are scene pairs is {UNDECIDED}: {left_out:,} of {counted(facts['n_candidates'], 'window')} "
            "that could be in one were not compared. The scenes_compared check says why."
        )
        return
    draft.numbers["scene pairs"] = f"{len(pairs):,}"
    if pairs.empty:
        draft.findings.append(
            "No scene pairs in the sample: no two of its windows from different episodes of a source differ in L1 "
            "after the same verb."
        )
        return
    if left_out:
        draft.limits.append(f"The search for scene pairs left out {counted(left_out, 'window')} with no frame.")
    draft.findings.append(
        f"The {counted(len(pairs), 'most similar pair')} of scenes with different atomic actions have cosine "
        f"similarities of {pairs['similarity'].min():.3f} to {pairs['similarity'].max():.3f}. "
        "They are candidates to look at, not counterfactuals."
    )
    draft.methods.append(
        f"Scene pairs compare {facts['encoder']} embeddings of the current frames of {facts['n_compared']:,} windows."
    )

    def side(pair: dict[Any, Any], which: str) -> Media:
        window, episode, l1, image = (pair[f"{name}_{which}"] for name in ("window_id", "episode_index", "l1", "image"))
        return Media(tables.root / image, f"{l1} ({window}, episode {episode})")

    # Neighbouring windows of the same two episodes make near-copies of one pair.
    shown = pairs.dropna().drop_duplicates(["source", "episode_index_a", "episode_index_b", "l1_a", "l1_b"])
    rows = [
        (f"{pair['rank']}. {pair['source']}, similarity {pair['similarity']:.3f}", [side(pair, "a"), side(pair, "b")])
        for pair in shown.to_dict("records")
    ]
    caption = (
        "Candidates, not counterfactuals: current frames from one source and different episodes, with the same "
        "verb and different atomic actions. Pairs that repeat the same episodes and texts are shown once."
    )
    draft.blocks.append(GalleryBlock("scene_pairs", "Scene pairs", caption, rows))


def add_level_ablation(draft: SectionDraft, tables: Published) -> None:
    table = tables["level_ablation"]
    table["verdict"] = [_verdict(row) for row in table.itertuples()]
    for rollout, where in _ROLLOUTS.items():
        rows = table[table["rollout"] == rollout]
        for row in rows.dropna(subset="rmse_mm").sort_values("rmse_mm").to_dict("records"):
            draft.numbers[f"{rollout} {row['mask_mode']} rmse mm"] = f"{row['rmse_mm']:.1f}"
        for row in rows.dropna(subset="verdict").to_dict("records"):
            draft.numbers[f"{rollout} {row['mask_mode']} verdict"] = row["verdict"]
        if len(rows):
            draft.findings.append(_ablation_finding(rows, where))
    columns = [
        Column("rollout", "Rollout"),
        Column("mask_mode", "Levels shown"),
        Column("n_trajectories", "Trajectories", "count"),
        Column("n_missing", "Points missing", "count"),
        Column("rmse_mm", "RMSE (mm)", "number", 1, ("ci_low", "ci_high")),
        Column("delta_mm", "Difference (mm)", "signed", 1, ("delta_ci_low", "delta_ci_high")),
        Column("verdict", "Verdict"),
    ]
    caption = (
        "End-effector XYZ RMSE by mask mode, for single windows with true feedback and for autoregressive rollouts. "
        f"Differences are paired, against {' or '.join(table['reference'].unique())}. "
        "95% intervals are clustered by episode, or by trajectory where no episode is given. Each holds for its own "
        "row. A verdict takes a paired test at 5% after Holm's adjustment over the modes, and "
        f"{FEWEST_CLUSTERS} clusters or more."
    )
    table = table.assign(delta_mm=table["delta_mm"].mask(table["mask_mode"] == table["reference"]))
    draft.blocks.append(TableBlock("level_ablation", "Level ablation", caption, table, columns, "level_ablation"))


def _verdict(row: Any) -> str | None:
    if row.mask_mode == row.reference:
        return None
    if not gap_is_real(row.p_holm, row.n_paired):
        return UNDECIDED
    return "worse" if row.delta_mm > 0 else "better"


def _ablation_finding(rows: pd.DataFrame, where: str) -> str:
    reference: Any = next(rows[rows["mask_mode"] == rows["reference"]].itertuples())
    if pd.isna(reference.rmse_mm):
        return f"What hiding levels costs {where} is {UNDECIDED}: {reference.mask_mode} has no prediction to compare."
    interval = f"95% interval {reference.ci_low:.1f} to {reference.ci_high:.1f}"
    text = (
        f"Position RMSE {where} is {reference.rmse_mm:.1f} mm with {reference.mask_mode} "
        f"({interval if pd.notna(reference.ci_low) else 'no interval'}; trajectories: {reference.n_trajectories:,})."
    )
    for verdict in ("worse", "better"):
        gaps = [
            f"{row['mask_mode']} ({row['delta_mm']:+.1f} mm [{row['delta_ci_low']:+.1f}, {row['delta_ci_high']:+.1f}])"
            for row in rows[rows["verdict"] == verdict].sort_values("delta_mm", key=abs)[::-1].to_dict("records")
        ]
        if gaps:
            text += f" It is {verdict} with {some(gaps, 6)}."
    if len(undecided := rows.loc[rows["verdict"] == UNDECIDED, "mask_mode"]):
        text += f" The difference is {UNDECIDED} for {some(undecided, 6)}: more episodes could decide it."
    return text
