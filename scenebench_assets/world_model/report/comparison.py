"""Which model is better, in the paper and the report."""

import pandas as pd

from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Column, SectionDraft, TableBlock
from scenebench_assets.world_model.claims import FEWEST_EPISODES
from scenebench_assets.world_model.report.metrics import CONDITION, UNDECIDED, accepted_note, metric_names
from scenebench_assets.world_model.study import TableRow, rows

_METHOD = (
    "Models are compared on the episodes that both have. For LPIPS, PSNR and SSIM an episode's value is its mean over "
    "steps, views and seeds, and the test is a paired t-test. Verdicts are paired by episode and seed, without ties "
    "between raters, and tested by flipping signs within episodes. A model is called better where p is under 0.05 "
    f"after Holm's correction over all these tests, on {FEWEST_EPISODES} episodes or more."
)


def part(tables: Published) -> SectionDraft:
    if "wm_comparison" not in tables or (table := tables["wm_comparison"]).empty:
        return SectionDraft()
    names = metric_names(tables, "wm_comparison")
    # The headline's test is fixed beforehand: the first metric, under the longest condition.
    longest = table[table["n"] == table["n"].max()]
    lead = longest[longest["metric"] == longest["metric"].iloc[0]]
    best = _best(lead)
    findings = [_finding(row, names[row.metric]) for row in rows(lead)]
    if len(lead) > 1:
        where = f"on {names[lead['metric'].iloc[0]]} under N = {lead['n'].max()}"
        findings.insert(
            0,
            f"{best} is better than each other model {where}."
            if best
            else f"No model is shown to be better than all the others {where}.",
        )
    if len(decided := table.drop(lead.index)["better"].value_counts()):
        wins = ", ".join(f"{name} in {count:,}" for name, count in decided.items())
        findings.append(f"Of the other {len(table) - len(lead):,} comparisons, a model is shown to be better: {wins}.")
    shown = table.assign(metric=table["metric"].map(names), better=table["better"].fillna(UNDECIDED))
    columns = [
        CONDITION,
        Column("metric", "Metric"),
        Column("model_a", "A", "name"),
        Column("model_b", "B", "name"),
        Column("n_episodes", "Episodes", "count"),
        Column("mean_a", "Mean A", "number"),
        Column("mean_b", "Mean B", "number"),
        Column("gap", "A − B", "signed", 3, ("ci_low", "ci_high")),
        Column("p_holm", "Holm p", "p"),
        Column("better", "Better", "name"),
    ]
    caption = (
        "Models on the episodes that both have, with the episode as the unit. Lower is better for LPIPS alone. The 95% "
        f"intervals are not corrected, and p has Holm's correction over all {table['p_holm'].count():,} tests."
    )
    if table["n_unpaired"].any():
        caption += (
            f" Episodes that a row leaves out, as one or both models lack them: up to {table['n_unpaired'].max():,}."
        )
    if (source := tables.facts("wm_comparison")["label_source"]) not in ("human", "none"):
        caption += " Some or all of the verdicts are machine labels."
    caption += accepted_note(tables)
    block = TableBlock(
        "wm_comparison",
        "Model against model",
        caption,
        shown,
        columns,
        "wm_comparison",
        [f"Label source: {source}."],
        headline=True,
    )
    return SectionDraft(findings, [block], {"better model": best or UNDECIDED}, [_METHOD])


def _best(pairs: pd.DataFrame) -> str | None:
    """The model that is shown to be better than every other."""
    models = {*pairs["model_a"], *pairs["model_b"]}
    return next((name for name in models if (pairs["better"] == name).sum() == len(models) - 1), None)


def _finding(row: TableRow, metric: str) -> str:
    a, b, where = row.model_a, row.model_b, f"on {metric} under N = {row.n}"
    if not row.n_episodes:
        return f"{a} and {b} cannot be compared {where}, as no episode has a score from both."
    episodes = f"{row.n_episodes:,} of {row.n_episodes + row.n_unpaired:,} episodes"
    evidence = f"{a} has {row.mean_a:.3f} and {b} {row.mean_b:.3f} over {episodes}"
    if row.p_holm is not None:
        p = "< 0.001" if row.p_holm < 0.001 else f"= {row.p_holm:.3f}"
        evidence += f" (gap {row.gap:+.3f}, 95% interval {row.ci_low:+.3f} to {row.ci_high:+.3f}; Holm p {p})"
    if row.better:
        return f"{row.better} is better than {b if row.better == a else a} {where}: {evidence}."
    wanted = (
        f"It takes {FEWEST_EPISODES} episodes at least"
        if row.n_episodes < FEWEST_EPISODES
        else "More episodes would narrow it down"
    )
    return f"Whether {a} or {b} is better {where} is {UNDECIDED}: {evidence}. {wanted}."
