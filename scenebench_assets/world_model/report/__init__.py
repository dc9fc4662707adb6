"""The world-model lane in the paper and the report."""

from dataclasses import replace
from functools import partial

from scenebench_assets.core.errors import some
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import GalleryBlock, Media, Section, SectionDraft
from scenebench_assets.report.review import Task, with_review
from scenebench_assets.world_model.footage import LOSSLESS, UNKNOWN_ENCODING
from scenebench_assets.world_model.labels import MEANINGS, SPEC, UNNAMED_SPEC
from scenebench_assets.world_model.report import comparison, metrics, verdicts
from scenebench_assets.world_model.report.cases import cases, outcome
from scenebench_assets.world_model.report.per_model import OfModel, for_each_model, named_models
from scenebench_assets.world_model.study import rows

_QUESTION = "Does the prediction end as the real episode does?"
TASK = Task("wm", _QUESTION, UNNAMED_SPEC, MEANINGS)


def section(tables: Published) -> Section:
    judged, measured, design = (
        for_each_model(tables, verdicts.part),
        metrics.parts(tables),
        for_each_model(tables, _design),
    )
    # The first finding is the headline, so it is a result wherever there is one.
    results = [judged, *measured] if judged.blocks else [*measured, judged]
    parts = [metrics.alignment(tables), comparison.part(tables), *results, _videos(tables), _counts(tables), design]
    own = Section(
        "world_model",
        "World model",
        findings=[line for part in parts for line in part.findings],
        blocks=[block for part in parts for block in part.blocks],
        numbers={name: value for part in parts for name, value in part.numbers.items()},
        methods=[line for part in (parts[-1], *parts[:-1]) for line in part.methods],
        limits=[line for part in parts for line in part.limits],
        cases=partial(cases, tables),
    )
    return with_review(tables, own, replace(TASK, spec=SPEC) if named_models(tables) else TASK)


def _videos(tables: Published) -> SectionDraft:
    if "wm_videos" not in tables or "wm_episodes" not in tables or tables["wm_videos"].empty:
        return SectionDraft()
    shown = tables["wm_videos"].merge(tables["wm_episodes"][["episode_id", "instruction", "success"]])
    settings = tables.settings("wm_videos")
    panels, beside = len(settings["n"]), "each condition"
    if len(settings["models"]) > 1:
        shown = shown.assign(video=shown["models_video"]).dropna(subset="video").drop_duplicates("video")
        panels, beside = len(settings["models"]), f"each model under N = {max(settings['n'])}"
    gallery = [
        (
            f"{row.episode_id} ({outcome(row.success)})",
            [Media(tables.root / row.video, row.instruction or "", 1 + panels)],
        )
        for row in rows(shown.sort_values("success", kind="stable"))
    ]
    caption = f"The real window beside {beside}, on one clock. Blue ticks mark where a real frame was fed in."
    if tables["wm_episodes"]["gripper_closed"].notna().any():
        caption += " The strip is the gripper command: green for open, red for closed."
    return SectionDraft(blocks=[GalleryBlock("wm_videos", "Real and imagined", caption, gallery)])


def _counts(tables: Published) -> SectionDraft:
    if "wm_episodes" not in tables:
        return SectionDraft()
    success = tables["wm_episodes"]["success"]
    failures = {"failed episodes": f"{(~success).sum():,}"} if success.notna().any() else {}
    return SectionDraft(numbers={"episodes": f"{len(success):,}"} | failures)


def _design(tables: OfModel) -> SectionDraft:
    if "wm_episodes" not in tables:
        return SectionDraft()
    episodes, settings, facts = tables["wm_episodes"], tables.settings("wm_episodes"), tables.facts("wm_episodes")
    part, backend, has_outcomes = SectionDraft(), settings["backend"] or {}, episodes["success"].notna().any()
    failures = f"of which {(~episodes['success']).sum():,} failed" if has_outcomes else "whose outcomes are not given"
    selection = (
        f", selected from {facts['n_found']:,} with seed {settings['sample_seed']}" if settings["sample_size"] else ""
    )
    part.methods = [
        f"{len(episodes):,} episodes{selection}, {failures}. A window has {settings['steps']} steps "
        f"at {settings['fps']:g} Hz. The model follows the executed actions, and under condition N is given "
        f"a real frame every N × {settings['chunk']} steps. Seeds: {', '.join(map(str, settings['seeds']))}."
    ]
    if name := backend.get("model") or backend.get("function"):
        part.methods.append(f"The model is {name}.")
    if backend.get("kind") == "cosmos":
        part.methods.append(f"It is given {backend['actions']} actions and a {backend['prompt']} prompt.")
    weights = tables.facts("wm_rollouts").get("weight_files") if "wm_rollouts" in tables else None
    if weights:
        part.methods.append(f"Its weights are {some(weights)}.")
    if bases := episodes["dynamic_basis"].value_counts().sort_index().to_dict():
        listed = ", ".join(f"{basis.replace('_', ' ')} ({count:,})" for basis, count in bases.items())
        part.methods.append(f"What decided whether an episode is dynamic: {listed}.")
    if settings["judge"]:
        part.methods.append(f"The judge, {settings['judge']['model']}, saw the two final frames and the instruction.")
    recorded, held = backend.get("kind") == "recorded", (settings["video_fps"] or settings["fps"]) < settings["fps"]
    limits = {
        "No backend is set, so nothing was rolled out: the verdicts are as they were dropped.": not backend,
        "The predicted videos were made elsewhere, and what their model was given is not known.": recorded,
        "No control was run to show that the model listens to its actions.": backend
        and (recorded or not settings["control"]),
        "Nothing says which failures are dynamic, and predicting no change gets static ones right.": not bases,
        "The real videos are slower than the steps, so some steps are scored against an earlier real frame.": held,
        f"Episodes that could not be replayed: {episodes['error'].count():,}.": episodes["error"].count(),
        f"Episodes left out for want of an outcome: {facts['n_without_outcome']:,}.": facts["n_without_outcome"],
        f"Episodes in which the gripper never closes: {facts['n_never_closed']:,}.": facts["n_never_closed"],
    }
    part.limits = [limit for limit, holds in limits.items() if holds]
    encodings = tables["wm_rollouts"]["encoding"].value_counts().to_dict() if "wm_rollouts" in tables else {}
    if encodings.keys() - {LOSSLESS, UNKNOWN_ENCODING}:
        listed = "; ".join(f"{name}: {count:,}" for name, count in encodings.items())
        part.limits.append(
            f"Predictions are scored after a lossy encoding, which adds to their error. Rollouts by encoding: {listed}."
        )
    return part
