"""How often instructions and video disagree, by the model's word and as corrected by people."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scenebench_assets.audit.claims import UNDECIDED, share_is_decided
from scenebench_assets.audit.labels import SUSPECT
from scenebench_assets.audit.report.wording import counted, percent, with_interval
from scenebench_assets.audit.screening.estimates import INSUFFICIENT
from scenebench_assets.audit.screening.review import labels_short
from scenebench_assets.audit.screening.schemas import NOT_SCREENED, UNJUDGED
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.cells import TOO_SMALL
from scenebench_assets.report.content import Column, FigureBlock, SectionDraft, TableBlock
from scenebench_assets.stats.proportions import wilson

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BASES = {"model": "Machine labels", "human_corrected": "Corrected by people"}
_FEWEST_TO_CITE = 20
_OPEN = f"unjudged, tied, skipped or {INSUFFICIENT}"
_EITHER_WAY = f"The 95% intervals hold whatever the {_OPEN} windows are."
_COLUMNS = (
    Column("category", "Category"),
    Column("basis", "Basis"),
    Column("n", "n", "count"),
    Column("n_total", "of", "count"),
    Column("n_tied", "Tied", "count"),
    Column("n_skipped", "Skipped", "count"),
    Column("sample_share", "Sample share", "percent", 1),
    Column("weighted_share", "Weighted share", "percent", 1, ("ci_low", "ci_high"), "too_small"),
    Column("verdict", "Verdict"),
)


def add_estimates(draft: SectionDraft, tables: Published) -> None:
    estimates = tables["audit_estimates"]
    if not tables.facts("audit_estimates")["screened"]:
        draft.limits.append("Not screened: no model compared the instructions with the video.")
    estimates = estimates[estimates["category"] != NOT_SCREENED]
    if estimates.empty:
        draft.findings.append("Instructions were not screened against the video: no judge or screening file is set.")
        return
    target_width = tables.settings("audit_estimates")["target_width"]
    decided = estimates["open_share"].map(lambda share: share_is_decided(share, target_width))
    few = (estimates["n_total"] < _FEWEST_TO_CITE) & (estimates["ci_high"] > estimates["ci_low"])
    n_skipped = estimates["n_undecided"] - estimates["n_tied"]
    estimates = estimates.assign(decided=decided, too_small=few | ~decided, n_skipped=n_skipped)
    estimates["verdict"] = decided.map({True: None, False: UNDECIDED})
    overall = estimates[estimates["source"] == "all"]
    rows: dict[tuple[str, str], Any] = {(str(row.basis), str(row.category)): row for row in overall.itertuples()}
    for (basis, category), row in rows.items():
        name = f"{basis} {category}"
        draft.numbers |= {name: percent(row.weighted_share) if row.decided else UNDECIDED}
        draft.numbers |= {f"{name} count": f"{row.n:,}"}
        draft.numbers |= {f"{name} low": percent(row.ci_low), f"{name} high": percent(row.ci_high)}
    reading = f"Counts and sample shares are unweighted. Weighted shares estimate all windows. {_EITHER_WAY}"
    if not decided.all():
        reading += (
            f" {TOO_SMALL} Not to be cited: too few cases, or undecided, as such windows are "
            f"{100 * target_width:g}% or more."
        )
    if corrected := rows.get(("human_corrected", SUSPECT)):
        _add_corrected(draft, corrected, rows["human_corrected", INSUFFICIENT].n, tables)
        reading += " Basis human_corrected rests on people's labels on a random set, whose counts are shown."
    if model := rows.get(("model", SUSPECT)):
        _add_model(draft, model, rows["model", UNJUDGED].n, rows["model", INSUFFICIENT].n)
        reading += " Basis model is unverified machine labels."
    draft.methods.append(
        "Shares are weighted by source. Intervals are Wilson's at the effective sample size, corrected for the "
        "finite population, and widened to allow for cases that a source's sample missed altogether. A lower bound "
        f"counts no {_OPEN} window in its category, and an upper bound counts them all."
    )
    draft.blocks += _blocks(estimates, reading, tables)


def _undecided(row: Any) -> str:
    return f"{UNDECIDED}: anywhere from {percent(row.ci_low)} to {percent(row.ci_high)}"


def _listed(counts: dict[str, int]) -> str:
    return " and ".join(f"{counted(count, 'window')} {which}" for which, count in counts.items() if count)


def _add_model(draft: SectionDraft, row: Any, n_unjudged: int, n_insufficient: int) -> None:
    calls = f"The model calls {row.n:,} of {row.n_total:,} sampled windows suspect"
    still_open = _listed({"that it left unjudged": n_unjudged, f"that it calls {INSUFFICIENT}": n_insufficient})
    if row.decided:
        text = f"{calls}, which is {with_interval(row.weighted_share, row.ci_low, row.ci_high)} of all windows"
        text += " once weighted."
        if still_open:
            text += f" The interval allows for the {still_open}."
    else:
        text = f"{calls}. The share of all windows is {_undecided(row)}."
        if still_open:
            text += f" A clear label on the {still_open} would decide it."
    draft.findings.append(f"{text} These are machine labels.")
    draft.limits.append("A model share's interval covers none of the model's wrong labels.")


def _advice(row: Any, n_insufficient: int, tables: Published) -> str:
    """What would bring the interval to `target_width`."""
    width = tables.settings("audit_estimates")["target_width"]
    target = f"an interval {100 * width:g} points wide"
    if row.ci_high - row.ci_low <= width:
        return f"That is enough labels for {target}."
    still_open = _listed(
        {
            "on which raters tied": row.n_tied,
            "that people skipped": row.n_skipped,
            f"labelled {INSUFFICIENT}": n_insufficient,
        }
    )
    if still_open and not row.decided:
        return f"A clear label on the {still_open} would decide it."
    if pd.isna(row.labels_needed):
        advice = f"The sample is too small for {target}."
    else:
        advice = f"About {counted(row.labels_needed, 'more label')} would give {target}"
        left = tables["audit_labels"].eval("is_recheck and not in_estimate").sum() if "audit_labels" in tables else 0
        advice += f", and the recheck set has {left:,} left: raise recheck_size." if row.labels_needed > left else "."
    return f"{advice} A clear label on the {still_open} would narrow it." if still_open else advice


def _add_corrected(draft: SectionDraft, row: Any, n_insufficient: int, tables: Published) -> None:
    labelled = f"By people's labels on {counted(row.n_total, 'random window')}"
    if row.n_tied:
        labelled += f", with {counted(row.n_tied, 'tie')}"
    if row.decided:
        share = f"{with_interval(row.weighted_share, row.ci_low, row.ci_high)} of all windows are suspect"
    else:
        share = f"the share of suspect windows is {_undecided(row)}"
    draft.findings.append(f"{labelled}, {share}. {_advice(row, n_insufficient, tables)}")
    draft.numbers["tied windows"] = f"{row.n_tied:,}"
    helped = (
        "a stratified prediction-powered estimate from the model's labels on the whole sample and"
        if tables.facts("audit_estimates")["screened"]
        else "a stratified estimate from"
    )
    draft.methods.append(
        f"human_corrected is {helped} people's labels on the labelled start of the recheck set's random order. "
        "Other labels may be hand-picked, and do not enter it."
    )


def _blocks(estimates: pd.DataFrame, reading: str, tables: Published) -> list[TableBlock | FigureBlock]:
    name, overall = "audit_estimates", estimates["source"] == "all"
    labels = tables.facts("audit_labels")["label_digest"] if "audit_labels" in tables else None
    notes = [f"Machine labels: {_origin(tables)}", f"People's labels: {labels[:12] if labels else 'none'}"]
    suspects = estimates.loc[
        estimates["category"] == SUSPECT, ["source", "basis", "weighted_share", "ci_low", "ci_high", "decided"]
    ]
    unused = [key for key in ("n_tied", "n_skipped", "verdict") if not estimates[key].any()]
    columns = [column for column in _COLUMNS if column.key not in unused]
    return [
        TableBlock(
            name,
            "Instructions against video",
            f"Windows by category. {reading}",
            estimates[overall],
            columns,
            name,
            notes,
            headline=True,
        ),
        FigureBlock(
            "audit_suspects",
            "Suspect windows by source",
            f"The weighted share of windows whose video contradicts the atomic action. {_EITHER_WAY} "
            "An undecided share has its interval alone.",
            suspects,
            _draw_suspects,
            (6.0, 1.6 + 0.3 * suspects["source"].nunique()),
        ),
        TableBlock(
            f"{name}_by_source",
            "Shares by source",
            f"Windows by source and category. {reading}",
            estimates[~overall],
            [Column("source", "Source"), *columns],
            name,
            notes,
        ),
    ]


def _draw_suspects(axes: Axes, frame: pd.DataFrame) -> None:
    sources, both = list(frame["source"].unique()), frame["basis"].nunique() > 1
    for number, (basis, label) in enumerate(_BASES.items()):
        if len(rows := frame[frame["basis"] == basis]):
            low, share, high = 100 * rows[["ci_low", "weighted_share", "ci_high"]].to_numpy().T
            places = rows["source"].map(sources.index) + (0.3 * number - 0.15 if both else 0)
            axes.hlines(places, low, high, color=f"C{number}", clip_on=False)
            marked = np.where(rows["decided"], share, np.nan)
            axes.plot(marked, places, "os"[number], color=f"C{number}", label=label, clip_on=False)
    axes.set_yticks(range(len(sources)), sources)
    axes.set(xlabel="Suspect windows (%)", xlim=(0, None), ylim=(len(sources) - 0.5, -0.5))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)


def _origin(tables: Published) -> str:
    facts = tables.facts("audit_screening") if "audit_screening" in tables else {}
    return facts.get("model") or {"file": "the screening file"}.get(facts.get("origin", ""), "not screened")


def add_review(draft: SectionDraft, tables: Published) -> None:
    labels = tables["audit_labels"]
    unused = int(((labels["n_votes"] > 0) & ~labels["in_estimate"]).sum())
    if not labels["in_estimate"].any():
        draft.limits.append(
            "No share is corrected by people yet. Review mode serves the recheck set, "
            f"{counted(labels['is_recheck'].sum(), 'window')}, in the random order that the correction needs."
        )
    if short := labels_short(labels):
        unused -= int((labels["is_recheck"] & (labels["n_votes"] > 0)).sum())
        draft.findings.append(f"People's labels in the random order will count after {counted(short, 'more label')}.")
    if unused:
        draft.findings.append(
            f"People's labels on {counted(unused, 'window')} are outside the labelled start of the random order. "
            "They may be hand-picked, so no share rests on them."
        )


def add_screening(draft: SectionDraft, tables: Published) -> None:
    facts = tables.facts("audit_screening")
    if facts["origin"] == "file":
        draft.methods.append("Machine labels come from the screening file, and were made elsewhere.")
    if facts["origin"] != "judge":
        return
    first, recheck = (facts["frames"][stage] - 3 for stage in ("first", "recheck"))
    draft.methods.append(
        f"{facts['model']} saw each window's instructions, with 3 past or current frames and {first} real future "
        f"frames of one camera. It saw the recheck set and every suspect again with 3 + {recheck} frames, and was not "
        "told its first answer. Where there is a second answer, it stands. Nothing was filtered or rewritten."
    )
    twice = tables["audit_screening"].merge(tables["audit_sample"][["window_id", "is_recheck"]])
    twice = twice.dropna(subset=["first_category", "recheck_category"])
    groups = {"random recheck windows": twice["is_recheck"], "first-pass suspects": twice["first_category"] == SUSPECT}
    same = twice["first_category"] == twice["recheck_category"]
    counts = {name: (int(same[rows].sum()), int(rows.sum())) for name, rows in groups.items() if rows.any()}
    said = [f"{k:,} of {n:,} {name}, {with_interval(k / n, *wilson(k, n))}" for name, (k, n) in counts.items()]
    draft.numbers |= {f"self-agreement on {name}": percent(k / n) for name, (k, n) in counts.items()}
    if said:
        draft.findings.append(f"The model agrees with itself on {', and on '.join(said)}. That is not its accuracy.")
