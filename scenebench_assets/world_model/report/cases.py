"""Each rollout as a case for the explorer and for review mode."""

from collections import defaultdict

import pandas as pd

from scenebench_assets.core.digests import digest
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Case, Media
from scenebench_assets.world_model.labels import CASE_KEYS, KEYS
from scenebench_assets.world_model.report.per_model import OfModel, named_models
from scenebench_assets.world_model.study import TableRow, rows

FALSE_SUCCESS = {"mistake": "false success"}


def outcome(success: bool | None) -> str:
    if pd.isna(success):
        return "no outcome"
    return "success" if success else "failure"


def made_rollouts(tables: Published | OfModel) -> pd.DataFrame | None:
    """Those that are cases, each with its `case` id. None in a study without rollouts."""
    if "wm_rollouts" not in tables or "wm_episodes" not in tables:
        return None
    made = tables["wm_rollouts"].merge(tables["wm_episodes"][["episode_id", "instruction", "success"]])
    made = made[made["error"].isna()]
    # Neither the id nor the pictures' names may give away the outcome, N or the model.
    keys = KEYS if named_models(tables) else CASE_KEYS
    return made.assign(case=pd.array([f"wm-{digest(*map(vars(row).get, keys))[:10]}" for row in rows(made)], "str"))


def cases(tables: Published) -> list[Case]:
    if (made := made_rollouts(tables)) is None:
        return []
    for table, columns in {"wm_verdicts": ["status", "verdict", "source"], "wm_judged": ["reason"]}.items():
        known = tables[table] if table in tables else made.iloc[:0]
        made = made.merge(known.reindex(columns=[*KEYS, *columns]), how="left", on=KEYS)
    videos, several_seeds = _videos(tables), made["seed"].nunique() > 1
    is_named = bool(named_models(tables))
    return [
        _case(tables, row, videos.get((row.model, row.episode_id, row.n, row.seed)), several_seeds, is_named)
        for row in rows(made)
    ]


def _videos(tables: Published) -> dict[tuple[str, str, int, int], Media]:
    """For each rollout, its episode's video with its own panel and the real one enlarged."""
    if "wm_videos" not in tables:
        return {}
    # Videos of earlier rollouts would show something else than the case's pictures.
    if tables.provenance["wm_videos"].upstream["wm_rollouts"] != tables.provenance["wm_rollouts"].digest:
        return {}
    conditions = defaultdict(list)
    for row in rows(tables["wm_rollouts"]):
        conditions[row.model, row.episode_id, row.seed].append(row.n)
    videos = {}
    for row in rows(tables["wm_videos"]):
        for seed, path in zip(tables.settings("wm_videos")["seeds"], row.seed_videos, strict=True):
            shown = conditions[row.model, row.episode_id, seed] if path else []
            for panel, n in enumerate(shown, 1):
                caption = f"The real window and this rollout, N = {n}. The player below them has every condition."
                videos[row.model, row.episode_id, n, seed] = Media(
                    tables.root / path, caption, len(shown) + 1, (0, panel)
                )
    return videos


def _case(tables: Published, row: TableRow, video: Media | None, several_seeds: bool, is_named: bool) -> Case:
    facets = {
        **({"model": row.model} if is_named else {}),
        "outcome": outcome(row.success),
        "N": str(row.n),
        "verdict": "tied" if row.status == "tied" else row.verdict or "none",
        "source": row.source or "none",
    }
    if row.verdict == "over_commit" and row.success is False:
        facets |= FALSE_SUCCESS
    details = {"Episode": row.episode_id, "Seed": str(row.seed)}
    if row.reason:
        details["The judge's reason"] = row.reason
    title = f"{row.episode_id}, N = {row.n}"
    if several_seeds:
        title += f", seed {row.seed}"
    if is_named:
        title += f", {row.model}"
    return Case(
        id=row.case,
        key={name: getattr(row, name) for name in (*(KEYS if is_named else CASE_KEYS), "rollout")},
        media=[
            Media(tables.root / row.real_image, "Real final frame"),
            Media(tables.root / row.predicted_image, "Predicted final frame"),
        ],
        texts={"Task": row.instruction or "(no instruction)"},
        facets=facets,
        details=details,
        title=title,
        more_media=[video] if video else [],
    )
