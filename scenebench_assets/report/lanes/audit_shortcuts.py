"""Whether a policy needs its instructions: telltale texts, look-alike scenes, and hidden levels."""

from typing import Any

from scenebench_assets.audit.shortcuts.texts import FREQUENT
from scenebench_assets.core.published import Published
from scenebench_assets.report.content import Column, GalleryBlock, Media, TableBlock
from scenebench_assets.report.lanes.audit_parts import Parts, counted

_ROLLOUTS = {"single_window": "in single windows with true feedback", "autoregressive": "in autoregressive rollouts"}


def add_l1_texts(parts: Parts, tables: Published) -> None:
    facts = tables.facts("l1_texts")
    names = {"distinct texts": "n_distinct", "frequent texts": "n_frequent", "one-source texts": "n_one_source"}
    parts.numbers |= {name: f"{facts[key]:,}" for name, key in names.items()}
    without = f" Windows without one: {facts['n_without_text']:,}." * (facts["n_without_text"] > 0)
    telltale = (
        f" Of the {facts['n_frequent']:,} seen at least {FREQUENT} times, {facts['n_one_source']:,} occur in one "
        "source only."
    ) * (len(tables.settings("l1_texts")["sources"]) > 1)
    distinct = counted(facts["n_distinct"], "distinct atomic-action text")
    parts.findings.append(f"The sample has {distinct}.{telltale}{without}")


def add_scene_pairs(parts: Parts, tables: Published) -> None:
    pairs, facts = tables["scene_pairs"], tables.facts("scene_pairs")
    if facts["n_candidates"] and not facts["n_compared"]:
        parts.limits.append("Scenes were not compared. The scenes_compared check says why.")
        return
    parts.numbers["scene pairs"] = f"{len(pairs):,}"
    if pairs.empty:
        parts.findings.append("No scene pairs: no two filmed episodes of a source differ in L1 after the same verb.")
        return
    parts.findings.append(
        f"The {counted(len(pairs), 'most similar pair')} of scenes with different atomic actions have cosine "
        f"similarities of {pairs['similarity'].min():.3f} to {pairs['similarity'].max():.3f}. "
        "They are candidates to look at, not counterfactuals."
    )
    parts.methods.append(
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
    parts.blocks.append(GalleryBlock("scene_pairs", "Scene pairs", caption, rows))


def add_level_ablation(parts: Parts, tables: Published) -> None:
    table = tables["level_ablation"]
    for rollout, where in _ROLLOUTS.items():
        rows = table[table["rollout"] == rollout].dropna(subset="rmse_mm").sort_values("rmse_mm")
        scores = list(zip(rows["mask_mode"], rows["rmse_mm"], strict=True))
        parts.numbers |= {f"{rollout} {mode} rmse mm": f"{rmse:.1f}" for mode, rmse in scores}
        if scores:
            ends = dict.fromkeys(f"{rmse:.1f} mm with {mode}" for mode, rmse in (scores[0], scores[-1]))
            parts.findings.append(f"Position RMSE {where} is {'from ' * (len(ends) > 1)}{' to '.join(ends)}.")
    columns = [
        Column("rollout", "Rollout"),
        Column("mask_mode", "Levels shown"),
        Column("n_trajectories", "Trajectories", "count"),
        Column("n_missing", "Points missing", "count"),
        Column("rmse_mm", "RMSE (mm)", "number", 1, ("ci_low", "ci_high")),
        Column("delta_mm", "Difference (mm)", "signed", 1, ("delta_ci_low", "delta_ci_high")),
    ]
    caption = (
        "End-effector XYZ RMSE by mask mode, for single windows with true feedback and for autoregressive rollouts. "
        f"Differences are paired, against {' or '.join(table['reference'].unique())}. "
        "95% intervals are clustered by episode, or by trajectory where no episode is given."
    )
    table = table.assign(delta_mm=table["delta_mm"].mask(table["mask_mode"] == table["reference"]))
    parts.blocks.append(TableBlock("level_ablation", "Level ablation", caption, table, columns, "level_ablation"))
