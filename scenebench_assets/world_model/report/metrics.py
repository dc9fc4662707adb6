"""The world-model lane's image metrics in the paper and the report: the horizon, the seeds and the control."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Column, FigureBlock, SectionDraft, TableBlock
from scenebench_assets.stats.means import mean_interval
from scenebench_assets.world_model.claims import Reach, beats_persistence, spread_is_signal
from scenebench_assets.world_model.horizon import open_loop
from scenebench_assets.world_model.report.per_model import OfModel, for_each_model, named_models
from scenebench_assets.world_model.settings import ONLY_MODEL
from scenebench_assets.world_model.study import TableRow, rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CONDITION = Column("n", "N", "count")
HORIZON = Column("horizon_s", "Horizon (s)", "number", 2)
_NETS = {"alex": "LPIPS-AlexNet", "vgg": "LPIPS-VGG"}
UNDECIDED = "undecided"
_PERS = "Pers. is persistence."
_TARGETS = {"episode_failed": "the episode failed", "model_wrong": "the model was wrong"}


def parts(tables: Published) -> list[SectionDraft]:
    def of_model(own: OfModel, name: str) -> SectionDraft:
        return makers[name](own) if name in own and len(own[name]) else SectionDraft()

    makers = {"wm_horizon": _horizon, "wm_views": _views, "wm_control": _control, "wm_seed_signal": _seeds}
    return [for_each_model(tables, partial(of_model, name=name)) for name in makers]


def metric_names(tables: Published | OfModel, name: str) -> dict[str, str]:
    verdicts = {"state_match": "state match", "outcome_accuracy": "outcome accuracy"}
    return {"lpips": _net(tables, name), "psnr": "PSNR (dB)", "ssim": "SSIM"} | verdicts


def alignment(tables: Published) -> SectionDraft:
    """What `frames_aligned` found. A model that was not scored for it leads the findings."""
    part = SectionDraft()
    facts = tables.facts("wm_frame_metrics") if "wm_frame_metrics" in tables else {}
    for model, caveat in facts.get("alignment_caveats", {}).items():
        part.limits.append(f"For {model if named_models(tables) else 'the model'}, {caveat}.")
    for found in facts.get("misaligned", ()):
        who = found["model"] if named_models(tables) else "The model"
        if found["is_accepted"]:
            part.limits.append(f"{who} is out of line with the truth, and `accept` lets that pass: {found['text']}.")
        else:
            part.findings.append(f"{who} is not scored, as {found['text']}. {found['mend']}.")
    return part


def accepted_note(tables: Published | OfModel, model: str | None = None) -> str:
    """For the caption of a table that rests on frames which are out of line."""
    found = tables.facts("wm_frame_metrics")["misaligned"] if "wm_frame_metrics" in tables else []
    causes = [one["cause"].replace("_", " ") for one in found if one["is_accepted"] and model in (None, one["model"])]
    return f" Frames that are out of line with the truth were accepted: {', '.join(causes)}." if causes else ""


def _net(tables: Published | OfModel, name: str) -> str:
    return _NETS[tables.settings(name)["lpips_net"]]


def reach_macro(reach: Reach) -> str:
    """Seconds, or a word where no horizon is cleared."""
    if reach.held:
        return f"{reach.held_s:.2f}"
    return "none" if reach.refuted else UNDECIDED


def _gain(row: TableRow) -> str:
    at = f"at {row.horizon_s:.2f} s the improvement is"
    if row.improvement is None:
        return f"{at} undefined, as the real scene never changed"
    if row.ci_high is None:
        return f"{at} {row.improvement:+.0%} (one episode, so no interval)"
    low = "no lower bound, up" if row.ci_low is None else f"{row.ci_low:+.0%}"
    episodes = f"{row.n_episodes:,} of {row.n_episodes + row.n_failed:,} episodes"
    return f"{at} {row.improvement:+.0%} (95% interval: {low} to {row.ci_high:+.0%}; {episodes})"


def _persistence_finding(reach: Reach, last: TableRow, net: str) -> str:
    held, stop = reach.held, reach.stop
    sentences = []
    if held:
        sentences.append(
            f"On {net} the model beats persistence at the end of every chunk up to {held.horizon_s:.2f} s: "
            f"{_gain(held)}."
        )
    if stop and reach.refuted:
        opening = "After that it does not" if held else f"On {net} the model does not beat persistence"
        sentences.append(f"{opening}: {_gain(stop)}.")
    elif stop:
        opening = "After that it is" if held else f"On {net} the comparison with persistence is"
        wanted = "Episodes in which it does" if stop.improvement is None else "More episodes"
        sentences.append(f"{opening} {UNDECIDED}: {_gain(stop)}. {wanted} would decide it.")
    if stop and stop.horizon_s < last.horizon_s:
        sentences.append(f"Finally, {_gain(last)}.")
    return " ".join(sentences)


def _horizon(tables: OfModel) -> SectionDraft:
    table, settings, net = tables["wm_horizon"], tables.settings("wm_horizon"), _net(tables, "wm_horizon")
    curve = open_loop(table, settings["chunk"])
    reach, last = beats_persistence(curve), rows(curve)[-1]
    first_lost = UNDECIDED if reach.stop else "none"
    if reach.stop and reach.refuted:
        first_lost = f"{reach.stop.horizon_s:.2f}"
    numbers = {
        "lpips net": net,
        "longest horizon s": f"{last.horizon_s:.2f}",
        "beats persistence s": reach_macro(reach),
        "persistence horizon s": first_lost,
    }
    part = SectionDraft([_persistence_finding(reach, last, net)], numbers=numbers)
    view = "the view at x {}, y {} of {}×{} pixels".format(*settings["view"]) if settings["view"] else "the whole frame"
    if settings["views"]:
        view = f"the views {', '.join(settings['views'])}, averaged,"
    part.methods = [
        f"{net}, PSNR and SSIM are taken on {view} at every step but the conditioning frame. Persistence repeats the "
        "last real frame that the condition was given. Improvement is (persistence − model) / persistence, of the "
        "means over episodes, with a paired interval that spans Fieller's and the delta method's. The model beats "
        "persistence up to a horizon if that interval lies above zero there and at each shorter one."
    ]
    part.limits.append(
        f"{net} measures how frames look, not what happened, and is not comparable with other backbones."
    )
    notes = [
        f"{net} on {view.removesuffix(',')}.",
        f"Episodes: {last.n_episodes:,}, with {last.n_failed:,} left out as failed rollouts.",
    ]
    keys = [CONDITION, Column("step", "Step", "count"), HORIZON, Column("n_episodes", "Episodes", "count")]
    # The short header lets the table of every measure fit a page.
    measures = [
        Column(f"{key}{suffix}", header, "number", digits, group=group)
        for key, group, digits in (("lpips", net, 3), ("psnr", "PSNR (dB)", 1), ("ssim", "SSIM", 3))
        for suffix, header in (("", "Pred." if named_models(tables) else "Model"), ("_persistence", "Pers."))
    ]
    gain = Column("improvement", "Improvement", "percent", 1, ("ci_low", "ci_high"))
    intervals = "with 95% intervals over episodes" if table["n_episodes"].max() > 1 else "on one episode"
    caption = f"{net} against persistence at each chunk's last step, {intervals}."
    if (table["ci_low"].isna() & table["ci_high"].notna()).any():
        caption += " A dash in an interval means that the episodes give no lower bound."
    if last.n_failed:
        caption += f" Episodes left out under N = {last.n}, as their rollouts failed: {last.n_failed:,}."
    caption += accepted_note(tables, last.model)
    longest = f"Under N = {last.n}: {caption}"
    part.blocks += [
        FigureBlock(
            "wm_horizon_curve", "Error against the time imagined", longest, curve.assign(net=net), _draw_horizon
        ),
        TableBlock(
            "wm_open_loop",
            "Open loop against persistence",
            f"{longest} {_PERS}",
            curve,
            [*keys[2:], *measures[:2], gain],
            "wm_horizon",
            notes,
            headline=True,
        ),
        TableBlock(
            "wm_horizon",
            "Every condition and chunk",
            f"{caption} {_PERS}",
            table,
            [*keys, *measures[:2], gain, *measures[2:]],
            "wm_horizon",
            notes,
        ),
    ]
    if "wm_frame_metrics" in tables and len(steps := tables["wm_frame_metrics"]):
        caption = f"Mean {net} at every step. Conditions part where one is given a real frame and the other is not."
        draw = _draw_conditions
        if named_models(tables) or steps["n"].nunique() == 1:
            steps, draw = steps[steps["n"] == last.n], _draw_steps
            caption = f"Mean {net} at every step under N = {last.n}, against persistence."
        means = steps.groupby(["model", "n", "step"], as_index=False)[["lpips", "lpips_persistence"]].mean()
        means = means.assign(time_s=means["step"] / settings["fps"], net=net)
        part.blocks.append(FigureBlock("wm_steps", "Error through the window", caption, means, draw))
    return part


def _draw_models(axes: Axes, curves: pd.DataFrame, time: str, marker: str) -> None:
    """Models that lack different episodes have different baselines, and each is then drawn."""
    models = list(curves.groupby("model", sort=False))
    is_shared = len({tuple(curve["lpips_persistence"]) for _, curve in models}) == 1
    for place, (name, curve) in enumerate(models):
        colour, label = f"C{place}", "Model" if name == ONLY_MODEL else name
        axes.plot(curve[time], curve["lpips"], marker=marker, color=colour, label=label, clip_on=False)
        if "lpips_ci_low" in curve:
            axes.fill_between(curve[time], curve["lpips_ci_low"], curve["lpips_ci_high"], color=colour, alpha=0.2, lw=0)
        if not is_shared or place == len(models) - 1:
            colour, label = ("0.45", "Persistence") if is_shared else (colour, f"Persistence, episodes of {name}")
            axes.plot(
                curve[time],
                curve["lpips_persistence"],
                "--",
                marker=marker and "s",
                color=colour,
                label=label,
                clip_on=False,
            )
    axes.set(ylabel=curves["net"].iloc[0], xlim=(0, None), ylim=(0, None))
    axes.legend(frameon=False)


def _draw_horizon(axes: Axes, curves: pd.DataFrame) -> None:
    _draw_models(axes, curves, "horizon_s", "o")
    axes.set(xlabel="Time imagined (s)")


def _draw_steps(axes: Axes, means: pd.DataFrame) -> None:
    _draw_models(axes, means, "time_s", "")
    axes.set(xlabel="Time in the window (s)")


def _draw_conditions(axes: Axes, means: pd.DataFrame) -> None:
    for n, steps in means.groupby("n"):
        axes.plot(steps["time_s"], steps["lpips"], label=f"N = {n}")
    axes.set(xlabel="Time in the window (s)", ylabel=means["net"].max(), xlim=(0, None), ylim=(0, None))
    axes.legend(frameon=False)


def _views(tables: OfModel) -> SectionDraft:
    table, names = tables["wm_views"], metric_names(tables, "wm_views")
    caption = f"Means over all steps of each view, with 95% intervals over episodes. {_PERS}"
    columns = [CONDITION, Column("view", "View", "name"), Column("metric", "Metric")]
    columns += [Column("n_episodes", "Episodes", "count"), Column("mean", "Mean", "number", 3, ("ci_low", "ci_high"))]
    columns.append(Column("persistence", "Pers.", "number"))
    shown = table.assign(metric=table["metric"].map(names))
    caption += accepted_note(tables, table["model"].iloc[0])
    return SectionDraft(blocks=[TableBlock("wm_views", "A score for each view", caption, shown, columns, "wm_views")])


def _control(tables: OfModel) -> SectionDraft:
    table, net = tables["wm_control"], _net(tables, "wm_control")
    both = table.dropna(subset=["lpips", "lpips_swapped"])
    if both.empty:
        return SectionDraft(limits=["The control's rollouts all failed."])
    gap, low, high = mean_interval(both["lpips_swapped"] - both["lpips"])
    interval = f"95% interval {low:+.3f} to {high:+.3f}" if len(both) > 1 else "no interval"
    reading = f"so whether the model listens to its actions is {UNDECIDED}. More episodes would narrow it down"
    if tables.facts("wm_control")["listens"]:
        reading = "so the model listens to its actions"
    elif high <= 0:
        reading = "so the model does no better with its own actions"
    columns = [Column("episode_id", "Episode"), Column("actions_from", "Actions from")]
    columns += [Column("lpips", "Own", "number", group=net), Column("lpips_swapped", "Swapped", "number", group=net)]
    caption = f"Mean {net} at chunk ends, with an episode's own actions and with another's."
    return SectionDraft(
        [
            f"With another episode's actions, {net} changes by {gap:+.3f} ({interval}, "
            f"{len(both):,} of {len(table):,} episodes), {reading}."
        ],
        [TableBlock("wm_control", "Control: another episode's actions", caption, table, columns, "wm_control")],
        {"control lpips change": f"{gap:+.3f}"},
    )


def _signal(row: TableRow) -> str:
    evidence = (
        f"AUROC {row.auroc:.2f} (95% interval {row.ci_low:.2f} to {row.ci_high:.2f}; "
        f"{row.n_positive:,} episodes against {row.n_negative:,}, and {row.n_unknown:,} unknown)"
    )
    if spread_is_signal(row):
        size = "larger" if row.auroc > 0.5 else "smaller"
        return f"Under N = {row.n}, a {size} spread between seeds signals that {row.target}: {evidence}."
    return (
        f"Under N = {row.n}, it is {UNDECIDED} whether the spread between seeds tells that {row.target}: {evidence}. "
        "More episodes of both kinds would decide it."
    )


def _seeds(tables: OfModel) -> SectionDraft:
    table, net = tables["wm_seed_signal"], _net(tables, "wm_seed_signal")
    table = table.assign(target=table["target"].map(_TARGETS))
    findings = [_signal(row) for row in rows(table[(table["n"] == table["n"].max()) & table["auroc"].notna()])]
    columns = [CONDITION, Column("target", "Signal that")]
    for side, group in (("positive", "Yes"), ("negative", "No")):
        columns += [
            Column(f"n_{side}", "n", "count", group=group),
            Column(f"spread_{side}", "Spread", "number", group=group),
        ]
    columns += [Column("n_unknown", "Unknown", "count"), Column("auroc", "AUROC", "number", 2, ("ci_low", "ci_high"))]
    caption = f"Spread is the mean {net} between the seeds' final frames. AUROC has Newcombe's 95% interval."
    notes = [f"Label source: {tables.facts('wm_seed_signal')['label_source']}."]
    return SectionDraft(
        findings, [TableBlock("wm_seeds", "Spread between seeds", caption, table, columns, "wm_seed_signal", notes)]
    )
