"""The world-model lane's verdicts in the paper and the report."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from scenebench_assets.report.content import Block, Column, Filters, GridBlock, SectionDraft, TableBlock
from scenebench_assets.world_model.claims import Reach, episodes_to_decide, trusted
from scenebench_assets.world_model.labels import KEYS, VERDICTS
from scenebench_assets.world_model.report.cases import FALSE_SUCCESS, made_rollouts, outcome
from scenebench_assets.world_model.report.metrics import CONDITION, HORIZON, UNDECIDED, reach_macro
from scenebench_assets.world_model.report.per_model import OfModel
from scenebench_assets.world_model.schemas import NO_MATCH
from scenebench_assets.world_model.study import TableRow, rows

_SOURCES = {
    "human": "people's labels",
    "model": "machine labels from a dropped file",
    "judge": "machine labels from the vision-language judge",
    "mixed": "from more than one source, with people's labels taking precedence over machine labels",
}


def _rate(key: str, header: str, group: str = "") -> Column:
    return Column(key, header, "percent", 1, (f"{key}_ci_low", f"{key}_ci_high"), group=group)


def _count(key: str, header: str, group: str = "") -> Column:
    return Column(key, header, "count", group=group)


def _stated(row: TableRow, rate: str, hits: int, total: int) -> str:
    share, low, high = (getattr(row, rate + suffix) for suffix in ("", "_ci_low", "_ci_high"))
    return f"{hits:,} of {total:,} ({share:.0%}, 95% interval {low:.1%} to {high:.1%})"


def part(tables: OfModel) -> SectionDraft:
    if "wm_summary" not in tables or tables["wm_summary"].empty:
        return SectionDraft()
    table, level = tables["wm_summary"], tables.settings("wm_summary")["min_accuracy"]
    judged, planned, human, tied, failed = (
        int(table[f"n_{name}"].sum()) for name in ("judged", "planned", "human", "tied", "failed")
    )
    reach = trusted(table, level)
    numbers = {
        "verdicts": f"{judged:,}",
        "human verdicts": f"{human:,}",
        "ties": f"{tied:,}",
        "trusted horizon s": reach_macro(reach),
    }
    if planned and failed == planned:
        return SectionDraft(
            [f"{failed:,} of {planned:,} rollouts failed, so there is nothing to judge."], numbers=numbers
        )
    if not judged:
        finding = f"No rollout has a verdict yet ({planned:,} planned), so the trusted horizon is {UNDECIDED}."
        return SectionDraft([f"{finding} Drop labels or name a judge."], numbers=numbers)

    scored, source = table[table["n_judged"] > 0], _source(tables.facts("wm_summary")["label_source"], human)
    covered = f"{judged:,} of {planned:,} rollouts have a verdict"
    if tied:
        covered += f" or a tie between raters (ties: {tied:,})"
    findings = [
        f"{_trust_finding(reach, level)} Verdicts are {source}.",
        _longest_finding(rows(scored.nlargest(1, ["horizon_s", "n_judged"]))[0]),
        f"{covered}.",
    ]
    if table["n_no_outcome"].any():
        findings.append(
            "The episodes have no `success`, so there is no table of failures and successes apart, of false successes "
            "or of the model as a failure detector."
        )
    for row in rows(scored):
        for name in ("state_match", "outcome_accuracy", "failure_match", "success_match"):
            if (rate := getattr(row, name)) is not None:
                numbers[f"{name} n {row.n}"] = f"{rate:.1%}"
        if not row.n_no_outcome:
            numbers[f"false successes n {row.n}"] = str(row.n_false_success)
    blocks, limits = _summary_tables(tables, source), []
    if "wm_verdicts" in tables:
        blocks.append(_grid(tables, source))
    if human < judged:
        limits.append(f"{judged - human:,} of {judged:,} verdicts are machine labels that no person has checked.")
    return SectionDraft(findings, blocks, numbers, list(_METHODS), limits)


def _source(label_source: str, n_human: int) -> str:
    if label_source == "mixed" and not n_human:
        return "machine labels, from a dropped file and from the vision-language judge"
    return _SOURCES[label_source]


def _trust_finding(reach: Reach, level: float) -> str:
    held, stop, wanted = reach.held, reach.stop, f"{level * 100:g}%"
    sentences = []
    if held:
        sentences.append(
            f"Outcome accuracy stays at {wanted} or more for {held.horizon_s:.2f} s of imagination: {_accuracy(held)}."
        )
    if stop and reach.refuted:
        opening = "Then it falls" if held else "No horizon is trusted, as outcome accuracy starts"
        sentences.append(f"{opening} under {wanted}: {_accuracy(stop)}.")
    elif stop:
        opening = "Beyond that it is" if held else f"The trusted horizon, for an outcome accuracy of {wanted}, is"
        sentences += [f"{opening} {UNDECIDED}: {_accuracy(stop)}.", *_what_would_decide(stop, level)]
    return " ".join(sentences)


def _accuracy(row: TableRow) -> str:
    at = f"at {row.horizon_s:.2f} s"
    if not row.n_decidable:
        return f"{at} no rollout has a decidable verdict"
    return f"{at} the decidable verdicts match in {_stated(row, 'outcome_accuracy', row.n_match, row.n_decidable)}"


def _what_would_decide(row: TableRow, level: float) -> Iterator[str]:
    chores = {
        "judge the rollouts without a verdict": row.n_unjudged,
        "have a further rater settle the ties": row.n_tied,
        "mend the failed rollouts": row.n_failed,
    }
    if lost := row.n_judged - row.n_decidable:
        yield f"The verdict on another {lost:,} of {row.n_planned:,} is object_lost, which counts against trust."
    if to_do := [f"{chore} ({count:,})" for chore, count in chores.items() if count]:
        yield f"To decide it, first {', and '.join(to_do)} under N = {row.n}."
        if level < 1 and row.n_planned < (fewest := episodes_to_decide(1, level)):
            yield f"Even if all match, trust takes {fewest:,} episodes."
    elif row.state_match > level or (row.n_decidable and row.outcome_accuracy < level):
        rate = row.state_match if row.state_match > level else row.outcome_accuracy
        needed = episodes_to_decide(rate, level)
        amount = f"about {needed:,}" if needed > row.n_episodes else "a few more"
        yield f"At this rate, {amount} episodes would decide it."
    else:
        yield "At this rate no number of episodes would decide it, only a lower `min_accuracy` or a better model."


def _longest_finding(row: TableRow) -> str:
    matches = _stated(row, "state_match", row.n_match, row.n_judged)
    finding = f"At {row.horizon_s:.2f} s the final state matches in {matches}"
    if row.n_failures:
        false_successes = _stated(row, "false_success_rate", row.n_false_success, row.n_failures)
        finding += f", and failures are drawn as successes in {false_successes}"
    if row.n_tied:
        finding += f". Ties between raters ({row.n_tied:,}) stay in the denominators, and the intervals hold either way"
    return f"{finding}."


_METHODS = (
    "A verdict compares the predicted final state with the real one, and its horizon is the time for which that frame "
    "was imagined. State match is matches over all verdicts, and outcome accuracy is matches over all but object_lost. "
    "A false success is an over_commit on a failed episode.",
    "As a failure detector, a rollout shows failure if it is an under_commit, or a match on a failed episode. "
    "Rates have 95% Wilson intervals, widened where several seeds share an episode. Where raters are split, a rollout "
    "counts for what they agree on, and the interval holds whoever is right.",
    "A horizon is trusted if, there and at each shorter one, the interval stays at the required accuracy or above "
    "with every lost, tied, unjudged or failed rollout counted as wrong.",
)


def _left_open(frame: pd.DataFrame) -> str:
    """What a caption must say of the rollouts that a table's rates cannot speak for."""
    counts = {
        "Ties between raters, which stay in the denominators with intervals that hold either way": "n_tied",
        "Rollouts left out for want of a verdict": "n_unjudged",
        "Rollouts left out as failed": "n_failed",
    }
    return "".join(f" {words}: {total:,}." for words, name in counts.items() if (total := frame[name].sum()))


def _summary_tables(tables: OfModel, source: str) -> list[Block]:
    def block(name: str, title: str, caption: str, columns: Sequence[Column], table: str = "wm_summary") -> TableBlock:
        frame = tables[table]
        counts = {key: int(frame[f"n_{key}"].sum()) for key in ("judged", "human", "unjudged", "failed")}
        notes = [
            f"Verdicts are {source}.",
            "There are {judged:,}, of which {human:,} by people. "
            "Rollouts left out: {unjudged:,} without a verdict, {failed:,} that failed.".format(**counts),
        ]
        caption += f" Percentages have 95% intervals. Verdicts are {source}.{_left_open(frame)}"
        links = _links if name in ("wm_summary", "wm_outcomes") else None
        columns = [CONDITION, HORIZON, *columns]
        return TableBlock(
            name, title, caption, frame, columns, table, notes, headline=name == "wm_summary", links=links
        )

    failures = [_count("n_failures", "n", "Failed episodes"), _rate("failure_match", "Match", "Failed episodes")]
    failures.append(_rate("false_success_rate", "False success", "Failed episodes"))
    detector = [_count("n_flagged", "Drawn as failed"), _rate("precision", "Precision")]
    detector += [_count("n_failure_decidable", "Decidable failures"), _rate("recall", "Recall")]
    ties = [_count("n_tied", "Ties")] if tables["wm_summary"]["n_tied"].any() else []
    horizon = "The horizon is the time since the last of them."
    if tables["wm_summary"]["horizon_s"].duplicated().any():
        horizon += " Rows that share a horizon were last fed the same frame, and are not separate evidence."
    blocks: list[Block] = [
        block(
            "wm_summary",
            "Final-state verdicts",
            "How often the imagined final state matches the real one, with a real frame fed in every N chunks. "
            + horizon,
            [
                _count("n_judged", "Verdicts"),
                *ties,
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
    if tables["wm_summary"]["n_no_outcome"].any():
        return blocks[:1]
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


def _links(row: dict[str, Any]) -> dict[str, Filters]:
    condition = {"N": str(row["n"])}
    return {"all": condition} | ({"false successes": condition | FALSE_SUCCESS} if row["n_false_success"] else {})


def _grid(tables: OfModel, source: str) -> GridBlock:
    made = made_rollouts(tables)
    verdicts = tables["wm_verdicts"]
    verdicts = verdicts.assign(case=None) if made is None else verdicts.merge(made[[*KEYS, "case"]], "left")
    ordered = verdicts.sort_values(["success", "episode_id"], kind="stable")
    seed = ", seed " + ordered["seed"].astype("str") if ordered["seed"].nunique() > 1 else ""
    names = ordered["episode_id"] + seed + " (" + ordered["success"].astype(object).map(outcome) + ")"
    shown = ordered["verdict"].mask(ordered["status"] == "tied", "tied")
    cells = ordered.assign(name=names, shown=shown).pivot(index="name", columns="n").loc[names.unique()]
    grid, ids = (cells[name].add_prefix("N = ") for name in ("shown", "case"))
    categories = (*VERDICTS, "tied", NO_MATCH) if shown.isin(["tied", NO_MATCH]).any() else VERDICTS
    caption = f"The verdict on each episode under each condition, failed episodes first. Verdicts are {source}."
    return GridBlock("wm_grid", "Verdicts by episode", caption, grid, categories, ids)
