"""The world-model lane's image metrics in the paper and the report: the horizon, the seeds and the control."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from scenebench_assets.core.published import Published
from scenebench_assets.report.content import Block, Column, FigureBlock, TableBlock
from scenebench_assets.stats.means import mean_interval
from scenebench_assets.world_model.horizon import open_loop
from scenebench_assets.world_model.study import Row, rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CONDITION = Column("n", "N", "count")
HORIZON = Column("horizon_s", "Horizon (s)", "number", 2)
_NETS = {"alex": "LPIPS-AlexNet", "vgg": "LPIPS-VGG"}
_PERS = "Pers. is persistence."
_TARGETS = {"episode_failed": "the episode failed", "model_wrong": "the model was wrong"}


@dataclass
class Part:
    """One topic's share of the section."""

    findings: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    numbers: dict[str, str] = field(default_factory=dict)
    methods: Sequence[str] = ()
    limits: list[str] = field(default_factory=list)


def parts(tables: Published) -> list[Part]:
    makers = {"wm_horizon": _horizon, "wm_control": _control, "wm_seed_signal": _seeds}
    return [make(tables) for name, make in makers.items() if name in tables and len(tables[name])]


def _net(tables: Published, name: str) -> str:
    return _NETS[tables.settings(name)["lpips_net"]]


def _gain(row: Row) -> str:
    if row.improvement is None:
        return "undefined, as the real scene never changed"
    interval = (
        "one episode, so no interval" if row.ci_low is None else f"95% interval {row.ci_low:+.0%} to {row.ci_high:+.0%}"
    )
    return f"{row.improvement:+.0%} ({interval})"


def _horizon(tables: Published) -> Part:
    table, settings, net = tables["wm_horizon"], tables.settings("wm_horizon"), _net(tables, "wm_horizon")
    curve, facts = open_loop(table, settings["chunk"]), tables.facts("wm_horizon")
    lost, doubted, last = facts["first_not_better_s"], facts["first_in_doubt_s"], rows(curve)[-1]
    part = Part(numbers={"lpips net": net, "longest horizon s": f"{last.horizon_s:.2f}"})
    if lost is None:
        finding = f"On {net} the model beats persistence at the end of every chunk, up to {last.horizon_s:.2f} s"
    else:
        last = rows(curve[curve["horizon_s"] == lost])[0]
        beats = "does not beat" if lost == curve["horizon_s"].min() else "no longer beats"
        finding = f"On {net} the model {beats} persistence at {lost:.2f} s"
        part.numbers["persistence horizon s"] = f"{lost:.2f}"
    finding += f", where the improvement is {_gain(last)}."
    if doubted not in (None, lost) and last.n_episodes > 1:
        finding += f" Its interval first reaches zero at {doubted:.2f} s."
    part.findings.append(finding)
    view = "the view at x {}, y {} of {}×{} pixels".format(*settings["view"]) if settings["view"] else "the whole frame"
    part.methods = [
        f"{net}, PSNR and SSIM are taken on {view} at every step but the conditioning frame. Persistence repeats the "
        "last real frame that the condition was given. Improvement is (persistence − model) / persistence, of the "
        "means over episodes, with a paired delta-method interval."
    ]
    part.limits.append(
        f"{net} measures how frames look, not what happened, and is not comparable with other backbones."
    )
    notes = [
        f"{net} on {view}.",
        f"Episodes: {last.n_episodes:,}, with {last.n_failed:,} left out as failed rollouts.",
    ]
    keys = [CONDITION, Column("step", "Step", "count"), HORIZON, Column("n_episodes", "Episodes", "count")]
    # The short header lets the table of every measure fit a page.
    measures = [
        Column(f"{key}{suffix}", header, "number", digits, group=group)
        for key, group, digits in (("lpips", net, 3), ("psnr", "PSNR (dB)", 1), ("ssim", "SSIM", 3))
        for suffix, header in (("", "Model"), ("_persistence", "Pers."))
    ]
    gain = Column("improvement", "Improvement", "percent", 1, ("ci_low", "ci_high"))
    caption = f"{net} against persistence at each chunk's last step, with 95% intervals over episodes."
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
    if "wm_frame_metrics" in tables:
        means = tables["wm_frame_metrics"].groupby(["n", "step"], as_index=False)["lpips"].mean()
        means = means.assign(time_s=means["step"] / settings["fps"], net=net)
        caption = f"Mean {net} at every step. Conditions part where one is given a real frame and the other is not."
        part.blocks.append(FigureBlock("wm_steps", "Error through the window", caption, means, _draw_steps))
    return part


def _draw_horizon(axes: Axes, curve: pd.DataFrame) -> None:
    axes.plot(curve["horizon_s"], curve["lpips"], "o-", color="C0", label="Model", clip_on=False)
    axes.fill_between(curve["horizon_s"], curve["lpips_ci_low"], curve["lpips_ci_high"], color="C0", alpha=0.2, lw=0)
    axes.plot(curve["horizon_s"], curve["lpips_persistence"], "s--", color="0.45", label="Persistence", clip_on=False)
    axes.set(xlabel="Time imagined (s)", ylabel=curve["net"].iloc[0], xlim=(0, None), ylim=(0, None))
    axes.legend(frameon=False)


def _draw_steps(axes: Axes, means: pd.DataFrame) -> None:
    for n, steps in means.groupby("n"):
        axes.plot(steps["time_s"], steps["lpips"], label=f"N = {n}")
    axes.set(xlabel="Time in the window (s)", ylabel=means["net"].max(), xlim=(0, None), ylim=(0, None))
    axes.legend(frameon=False)


def _control(tables: Published) -> Part:
    table, net = tables["wm_control"], _net(tables, "wm_control")
    both = table.dropna(subset=["lpips", "lpips_swapped"])
    if both.empty:
        return Part(limits=["The control's rollouts all failed."])
    gap, low, high = mean_interval(both["lpips_swapped"] - both["lpips"])
    reading = (
        "so the model listens to its actions"
        if tables.facts("wm_control")["listens"]
        else "so the model may ignore its actions"
    )
    columns = [Column("episode_id", "Episode"), Column("actions_from", "Actions from")]
    columns += [Column("lpips", "Own", "number", group=net), Column("lpips_swapped", "Swapped", "number", group=net)]
    caption = f"Mean {net} at chunk ends, with an episode's own actions and with another's."
    return Part(
        [
            f"With another episode's actions, {net} changes by {gap:+.3f} (95% interval {low:+.3f} to {high:+.3f}, "
            f"{len(both):,} of {len(table):,} episodes), {reading}."
        ],
        [TableBlock("wm_control", "Control: another episode's actions", caption, table, columns, "wm_control")],
        {"control lpips change": f"{gap:+.3f}"},
    )


def _seeds(tables: Published) -> Part:
    table, net = tables["wm_seed_signal"], _net(tables, "wm_seed_signal")
    table = table.assign(target=table["target"].map(_TARGETS))
    findings = [
        f"Under N = {row.n}, the spread between seeds signals that {row.target} with AUROC {row.auroc:.2f} "
        f"(95% interval {row.ci_low:.2f} to {row.ci_high:.2f}; {row.n_positive} episodes against {row.n_negative})."
        for row in rows(table[(table["n"] == table["n"].max()) & table["auroc"].notna()])
    ]
    columns = [CONDITION, Column("target", "Signal that")]
    for side, group in (("positive", "Yes"), ("negative", "No")):
        columns += [
            Column(f"n_{side}", "n", "count", group=group),
            Column(f"spread_{side}", "Spread", "number", group=group),
        ]
    columns += [Column("n_unknown", "Unknown", "count"), Column("auroc", "AUROC", "number", 2, ("ci_low", "ci_high"))]
    caption = f"Spread is the mean {net} between the seeds' final frames. AUROC has Newcombe's 95% interval."
    notes = [f"Label source: {tables.facts('wm_seed_signal')['label_source']}."]
    return Part(
        findings, [TableBlock("wm_seeds", "Spread between seeds", caption, table, columns, "wm_seed_signal", notes)]
    )
