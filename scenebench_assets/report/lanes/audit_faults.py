"""The audit's sample, and the faults found in it."""

import pandas as pd

from scenebench_assets.audit.faults import FAULTS
from scenebench_assets.core.errors import some
from scenebench_assets.core.published import Published
from scenebench_assets.report.content import Column, TableBlock
from scenebench_assets.report.lanes.audit_parts import Parts, counted, percent, with_interval
from scenebench_assets.stats.survey import stratified_share, unseen_bound


def add_findings(parts: Parts, tables: Published) -> None:
    findings = tables["audit_findings"]
    errors = findings[findings["severity"] == "error"]
    parts.numbers |= {"errors": f"{len(errors):,}", "warnings": f"{len(findings) - len(errors):,}"}
    if len(findings):
        kinds = (errors if len(errors) else findings)["check"].value_counts()
        parts.findings.append(
            f"The audit found {counted(len(errors), 'error')} and {counted(len(findings) - len(errors), 'warning')}: "
            f"{some((f'{check} ({count:,})' for check, count in kinds.items()), 4)}"
            f"{' are the errors' * (0 < len(errors) < len(findings))}."
        )
        parts.blocks.append(_findings_table(findings))
    facts = tables.facts("audit_findings")
    if facts["n_windows"]:
        _add_alignment(parts, tables["audit_sample"], facts["by_source"], findings)
    parts.methods.append(
        f"{facts['n_rebuilt']:,} of {counted(facts['n_windows'], 'sampled window')} could be rebuilt, and were checked "
        f"against {' and '.join(facts['compared_with'])}."
    )
    if len(facts["compared_with"]) == 1:
        parts.limits.append("Windows were checked against their sources only, not against what a trainer is fed.")


def add_text(parts: Parts, tables: Published) -> None:
    facts, settings = tables.facts("audit_findings"), tables.settings("audit_findings")["text"]
    if settings["cache"]:
        parts.numbers |= {"caches": f"{facts['n_caches']:,}", "faulty caches": f"{facts['n_caches_faulty']:,}"}
        parts.findings.append(
            f"Of {counted(facts['n_caches'], 'text cache')} checked, {facts['n_caches_faulty'] or 'none'} had a fault."
        )
        if facts["n_reencoded"]:
            parts.methods.append(f"The texts of {counted(facts['n_reencoded'], 'cache')} were encoded again.")
        else:
            parts.limits.append("No text was encoded again, so a well-formed but stale cache would pass.")
    else:
        parts.limits.append("Text caches were not checked, as none is set.")
    if settings["tokenizer"]:
        parts.methods.append(f"The tokens of {counted(facts['n_texts'], 'rendered text')} were counted.")
    else:
        parts.limits.append("Token lengths were not checked, as no tokenizer is set.")


def _add_alignment(
    parts: Parts, sample: pd.DataFrame, by_source: dict[str, dict[str, int]], findings: pd.DataFrame
) -> None:
    # A stratified share depends on each source's count alone, not on which of its windows they are.
    counts = sample["source"].map({source: count["n_faulty"] for source, count in by_source.items()})
    touched, weights = sample.groupby("source").cumcount() < counts, sample["weight"].to_numpy()
    everything = f"all {round(weights.sum()):,} windows"
    parts.numbers["misaligned windows"] = f"{touched.sum():,}"
    if touched.any():
        share = stratified_share(touched.to_numpy(), weights, pd.factorize(sample["source"])[0])
        parts.numbers["misaligned share"] = percent(share.value)
        parts.findings.append(
            f"{touched.sum():,} of {len(sample):,} sampled windows have an alignment fault, or are in an episode or "
            f"source that has one: {with_interval(share.value, share.low, share.high)} of {everything}. "
            f"{_causes(findings[findings['source'].isin(sample.loc[touched, 'source'])])}".rstrip()
        )
    else:
        bound = unseen_bound(weights)
        parts.numbers["misaligned upper bound"] = percent(bound)
        supports = (
            f"With 95% confidence, at most {percent(bound)} of {everything} have one."
            if weights.max() > 1
            else "The sample holds every window."
        )
        parts.findings.append(f"No alignment fault was found in {counted(len(sample), 'sampled window')}. {supports}")


def _causes(findings: pd.DataFrame) -> str:
    """One fault of a whole source counts against all its windows, and would otherwise read as thousands of faults."""
    found = findings[
        findings["check"].isin([name for name, fault in FAULTS.items() if fault[:2] == ("error", "alignment")])
    ]
    wide = found["episode_index"].isna() & found["window_id"].isna()
    sources = [f"in {row.source}, {row.detail}" for row in found[wide].drop_duplicates("source").itertuples()]
    others = found.loc[~found["source"].isin(found.loc[wide, "source"]), "check"].value_counts().index
    whole = f"A fault of a whole source counts against each of its windows: {'; '.join(sources[:3])}. " * bool(sources)
    return whole + f"{'Elsewhere the' if sources else 'The'} causes are: {some(others, 4)}." * bool(len(others))


def _findings_table(findings: pd.DataFrame) -> TableBlock:
    kinds = findings.fillna({"source": "(none)"}).groupby(["severity", "source", "check"])
    frame = kinds.agg(n=("detail", "size"), n_episodes=("episode_index", "nunique"), n_windows=("window_id", "nunique"))
    first = kinds.head(1).set_index(["severity", "source", "check"])
    frame["example"] = (first["path"] + ": ").fillna("") + first["detail"]
    columns = [
        Column("source", "Source"),
        Column("check", "Check"),
        Column("severity", "Severity"),
        Column("n", "Findings", "count"),
        Column("n_episodes", "Episodes", "count"),
        Column("n_windows", "Windows", "count"),
        Column("example", "First finding"),
    ]
    caption = "Findings by source and check. The audit_findings table lists every one."
    return TableBlock(
        "audit_findings", "Findings", caption, frame.reset_index(), columns, "audit_findings", paper=False
    )


def add_design(parts: Parts, tables: Published) -> None:
    sources, settings = tables["audit_sources"], tables.settings("audit_sources")
    total = sources[["n_windows", "n_sampled", "n_episodes_sampled"]].sum()
    most = sources["most_from_one_episode"].max()
    parts.numbers |= {
        "sources": f"{len(sources):,}",
        "windows": f"{total.n_windows:,}",
        "sampled windows": f"{total.n_sampled:,}",
        "sampled episodes": f"{total.n_episodes_sampled:,}",
    }
    parts.findings.append(
        f"The sample is {total.n_sampled:,} of {counted(total.n_windows, 'window')} in "
        f"{counted(len(sources), 'source')}, from {counted(total.n_episodes_sampled, 'distinct episode')}, "
        f"with at most {most:,} from one episode."
    )
    parts.methods.append(
        f"Windows of {settings['horizon']} future ticks were drawn without replacement within each source, with seed "
        f"{settings['seed']}: {settings['min_per_source']:,} a source or all that it has, and the rest in proportion "
        "to window counts. The recheck set was drawn with the sample, and no window was replaced."
    )
    columns = [
        Column("source", "Source"),
        Column("n_episodes", "Episodes", "count", group="Source"),
        Column("n_windows", "Windows", "count", group="Source"),
        Column("n_sampled", "Windows", "count", group="Sample"),
        Column("n_episodes_sampled", "Episodes", "count", group="Sample"),
        Column("most_from_one_episode", "Most from one", "count", group="Sample"),
        Column("weight", "Weight", "number", 1, group="Sample"),
    ]
    frame = sources.assign(weight=sources["n_windows"] / sources["n_sampled"].where(sources["n_sampled"] > 0))
    caption = "The stratified sample. A window's weight is the number of its source's windows that it stands for."
    parts.blocks.append(TableBlock("audit_sample", "Sample design", caption, frame, columns, "audit_sources"))
