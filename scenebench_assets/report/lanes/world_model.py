"""The world-model lane in the paper and the report."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import some
from scenebench_assets.core.published import Published
from scenebench_assets.report.content import Block, Case, Column, GalleryBlock, GridBlock, Media, Section, TableBlock
from scenebench_assets.report.lanes import world_model_metrics
from scenebench_assets.report.lanes.world_model_metrics import CONDITION, HORIZON, Part
from scenebench_assets.world_model.labels import KEYS, VERDICTS
from scenebench_assets.world_model.study import rows

_SOURCES = {
    "human": "people's labels",
    "model": "machine labels from a dropped file",
    "judge": "machine labels from the vision-language judge",
    "mixed": "from more than one source, with people's labels taking precedence over machine labels",
}


def section(tables: Published) -> Section:
    verdicts, metrics = _verdicts(tables), world_model_metrics.parts(tables)
    # The first finding is the headline, so it is a result wherever there is one.
    parts = [*([verdicts, *metrics] if verdicts.blocks else [*metrics, verdicts]), _videos(tables), _design(tables)]
    return Section(
        "world_model",
        "World model",
        findings=[line for part in parts for line in part.findings],
        blocks=[block for part in parts for block in part.blocks],
        numbers={name: value for part in parts for name, value in part.numbers.items()},
        methods=[line for part in (parts[-1], *parts[:-1]) for line in part.methods],
        limits=[line for part in parts for line in part.limits],
        cases=partial(_cases, tables),
    )


def _rate(key: str, header: str, group: str = "") -> Column:
    return Column(key, header, "percent", 1, (f"{key}_ci_low", f"{key}_ci_high"), group=group)


def _count(key: str, header: str, group: str = "") -> Column:
    return Column(key, header, "count", group=group)


def _stated(row: Any, rate: str, hits: str, total: str) -> str:
    low, high = row[f"{rate}_ci_low"], row[f"{rate}_ci_high"]
    return f"{row[hits]} of {row[total]} ({row[rate]:.0%}, 95% interval {low:.0%} to {high:.0%})"


def _verdicts(tables: Published) -> Part:
    if "wm_summary" not in tables:
        return Part()
    table, facts = tables["wm_summary"], tables.facts("wm_summary")
    judged, planned, human = (int(table[name].sum()) for name in ("n_judged", "n_planned", "n_human"))
    if not judged:
        return Part([f"No rollout has a verdict yet ({planned:,} planned). Drop labels or name a judge."])
    level, trusted = tables.settings("wm_summary")["min_accuracy"], facts["trusted_horizon_s"]
    scored = table[table["n_judged"] > 0]
    first, last, source = scored.iloc[0], scored.iloc[-1], _SOURCES[facts["label_source"]]
    part = Part(methods=_VERDICT_METHODS, numbers={"verdicts": f"{judged:,}", "human verdicts": f"{human:,}"})
    if trusted is None:
        part.findings.append(
            f"Outcome accuracy is under {level:.0%} at the shortest judged horizon, {first['horizon_s']:.2f} s."
        )
    else:
        held = scored[scored["horizon_s"] == trusted].iloc[0]
        accuracy = _stated(held, "outcome_accuracy", "n_match", "n_decidable")
        part.findings.append(
            f"Outcome accuracy stays at {level:.0%} or more for {trusted:.2f} s of imagination, where it is {accuracy}."
        )
        part.numbers["trusted horizon s"] = f"{trusted:.2f}"
    longest = (
        f"At {last['horizon_s']:.2f} s the final state matches in {_stated(last, 'state_match', 'n_match', 'n_judged')}"
    )
    if last["n_failures"]:
        false_successes = _stated(last, "false_success_rate", "n_false_success", "n_failures")
        longest += f", and failures are drawn as successes in {false_successes}"
    part.findings += [f"{longest}.", f"{judged:,} of {planned:,} rollouts have a verdict. These are {source}."]
    if human < judged:
        part.limits.append(f"{judged - human:,} of {judged:,} verdicts are machine labels that no person has checked.")
    for row in rows(scored):
        for name in ("state_match", "outcome_accuracy", "failure_match", "success_match"):
            if (rate := getattr(row, name)) is not None:
                part.numbers[f"{name} n {row.n}"] = f"{rate:.1%}"
        part.numbers[f"false successes n {row.n}"] = str(row.n_false_success)
    part.blocks += _summary_tables(tables, source)
    if "wm_verdicts" in tables:
        part.blocks.append(_grid(tables["wm_verdicts"], source))
    return part


_VERDICT_METHODS = (
    "A verdict compares the predicted final state with the real one. State match is matches over all verdicts, and "
    "outcome accuracy is matches over all but object_lost. A false success is an over_commit on a failed episode.",
    "As a failure detector, a rollout shows failure if it is an under_commit, or a match on a failed episode. "
    "Rates have 95% Wilson intervals, widened where several seeds share an episode.",
)


def _summary_tables(tables: Published, source: str) -> list[Block]:
    def block(name: str, title: str, caption: str, columns: Sequence[Column], table: str = "wm_summary") -> TableBlock:
        frame = tables[table]
        counts = {key: int(frame[f"n_{key}"].sum()) for key in ("judged", "human", "unjudged", "failed")}
        notes = [
            f"Verdicts are {source}.",
            "There are {judged:,}, of which {human:,} by people. "
            "Rollouts left out: {unjudged:,} without a verdict, {failed:,} that failed.".format(**counts),
        ]
        caption += f" Percentages have 95% intervals. Verdicts are {source}."
        return TableBlock(
            name, title, caption, frame, [CONDITION, HORIZON, *columns], table, notes, headline=name == "wm_summary"
        )

    failures = [_count("n_failures", "n", "Failed episodes"), _rate("failure_match", "Match", "Failed episodes")]
    failures.append(_rate("false_success_rate", "False success", "Failed episodes"))
    detector = [_count("n_flagged", "Drawn as failed"), _rate("precision", "Precision")]
    detector += [_count("n_failure_decidable", "Decidable failures"), _rate("recall", "Recall")]
    blocks: list[Block] = [
        block(
            "wm_summary",
            "Final-state verdicts",
            "How often the imagined final state matches the real one, with a real frame fed in every N chunks.",
            [
                _count("n_judged", "Verdicts"),
                _rate("state_match", "State match"),
                _count("n_decidable", "Decidable"),
                _rate("outcome_accuracy", "Outcome accuracy"),
            ],
        ),
        block(
            "wm_outcomes",
            "Failed and successful episodes apart",
            "Final-state matches on failed and on successful episodes.",
            [
                *failures,
                _count("n_successes", "n", "Successful episodes"),
                _rate("success_match", "Match", "Successful episodes"),
            ],
        ),
        block("wm_detector", "The model as a failure detector", "Precision and recall of imagined failures.", detector),
    ]
    if "wm_summary_dynamic" in tables and tables["wm_summary_dynamic"]["n_failures"].any():
        left_out = [_count("n_static", "Static", "Left out"), _count("n_motion_unknown", "Unknown", "Left out")]
        accuracy = [_count("n_failure_decidable", "Decidable"), _rate("failure_accuracy", "Outcome accuracy")]
        only = "with only those failures in which the scene changes."
        for name, title, caption, columns in (
            ("wm_dynamic", "Dynamic failures alone", "Final-state matches,", [*left_out, *failures, *accuracy]),
            ("wm_dynamic_detector", "Detecting dynamic failures", "Precision and recall,", detector),
        ):
            blocks.append(block(name, title, f"{caption} {only}", columns, "wm_summary_dynamic"))
    return blocks


def _outcome(success: bool) -> str:
    return "success" if success else "failure"


def _grid(verdicts: pd.DataFrame, source: str) -> GridBlock:
    ordered = verdicts.sort_values(["success", "episode_id"], kind="stable")
    seed = ", seed " + ordered["seed"].astype("str") if ordered["seed"].nunique() > 1 else ""
    names = ordered["episode_id"] + seed + " (" + ordered["success"].map(_outcome) + ")"
    grid = ordered.assign(name=names).pivot(index="name", columns="n", values="verdict").loc[names.unique()]
    caption = f"The verdict on each episode under each condition, failed episodes first. Verdicts are {source}."
    return GridBlock("wm_grid", "Verdicts by episode", caption, grid.add_prefix("N = "), VERDICTS)


def _videos(tables: Published) -> Part:
    if "wm_videos" not in tables or "wm_episodes" not in tables or tables["wm_videos"].empty:
        return Part()
    shown = tables["wm_videos"].merge(tables["wm_episodes"][["episode_id", "instruction", "success"]])
    gallery = [
        (f"{row.episode_id} ({_outcome(row.success)})", [Media(tables.root / row.video, row.instruction or "")])
        for row in rows(shown.sort_values("success", kind="stable"))
    ]
    caption = "The real window beside each condition, on one clock. Blue ticks mark where a real frame was fed in."
    if tables["wm_episodes"]["gripper_closed"].notna().any():
        caption += " The strip is the gripper command: green for open, red for closed."
    return Part(blocks=[GalleryBlock("wm_videos", "Real and imagined", caption, gallery)])


def _design(tables: Published) -> Part:
    if "wm_episodes" not in tables:
        return Part()
    episodes, settings, facts = tables["wm_episodes"], tables.settings("wm_episodes"), tables.facts("wm_episodes")
    failures, backend = int((~episodes["success"]).sum()), settings["backend"] or {}
    part = Part(numbers={"episodes": f"{len(episodes):,}", "failed episodes": f"{failures:,}"})
    selection = (
        f", selected from {facts['n_found']:,} with seed {settings['sample_seed']}" if settings["sample_size"] else ""
    )
    part.methods = [
        f"{len(episodes):,} episodes{selection}, of which {failures:,} failed. A window has {settings['steps']} steps "
        f"at {settings['fps']:g} Hz. The model follows the executed actions, and under condition N is given "
        f"a real frame every N × {settings['chunk']} steps. Seeds: {', '.join(map(str, settings['seeds']))}."
    ]
    if name := backend.get("model") or backend.get("function"):
        part.methods.append(f"The model is {name}.")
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
        "No `checkpoint` is known, so if the model has weights, a change in them would go unnoticed.": weights == [],
        "No control was run to show that the model listens to its actions.": backend and not settings["control"],
        "Nothing says which failures are dynamic, and predicting no change gets static ones right.": not bases,
        "The real videos are slower than the steps, so some steps are scored against an earlier real frame.": held,
        f"{episodes['error'].count():,} episodes could not be replayed.": episodes["error"].count(),
        f"{facts['n_without_outcome']:,} episodes have no outcome and were left out.": facts["n_without_outcome"],
        f"In {facts['n_never_closed']:,} episodes the gripper never closes.": facts["n_never_closed"],
    }
    part.limits = [limit for limit, holds in limits.items() if holds]
    return part


def _cases(tables: Published) -> list[Case]:
    if "wm_rollouts" not in tables or "wm_episodes" not in tables:
        return []
    cases = tables["wm_rollouts"].merge(tables["wm_episodes"][["episode_id", "task", "instruction", "success"]])
    for table, columns in {"wm_verdicts": ["verdict", "source"], "wm_judged": ["reason"]}.items():
        known = tables[table] if table in tables else cases.iloc[:0]
        cases = cases.merge(known.reindex(columns=[*KEYS, *columns]), how="left", on=KEYS)
    return [
        Case(
            # Neither the id nor the pictures' names may give away the outcome or N.
            id=f"wm-{digest(row.episode_id, row.n, row.seed)[:10]}",
            key={name: getattr(row, name) for name in (*KEYS, "rollout")},
            media=[
                Media(tables.root / row.real_image, "Real final frame"),
                Media(tables.root / row.predicted_image, "Predicted final frame"),
            ],
            texts={"Task": row.instruction or "(no instruction)"},
            facets={
                "outcome": _outcome(row.success),
                "N": str(row.n),
                "verdict": row.verdict or "none",
                "source": row.source or "none",
            },
            details={"Episode": row.episode_id, "Seed": str(row.seed)}
            | ({"The judge's reason": row.reason} if row.reason else {}),
        )
        for row in rows(cases[cases["error"].isna()])
    ]
