"""The audit's sample, and the faults found in it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from scenebench_assets.audit.claims import CLEAN_BELOW, UNDECIDED, fault_verdict
from scenebench_assets.audit.faults import ALIGNMENT_ERRORS
from scenebench_assets.audit.report.wording import counted, in_words, percent, with_interval
from scenebench_assets.core.errors import some
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Column, SectionDraft, TableBlock
from scenebench_assets.stats.survey import stratified_share, unseen_bound


def add_findings(draft: SectionDraft, tables: Published) -> None:
    findings = tables["audit_findings"]
    errors = findings[findings["severity"] == "error"]
    draft.numbers |= {"errors": f"{len(errors):,}", "warnings": f"{len(findings) - len(errors):,}"}
    if len(findings):
        parts = {"error": errors["check"], "warning": findings["check"].drop(errors.index)}
        kinds = [
            f"{counted(len(checks), noun)}, for {in_words(checks)}" for noun, checks in parts.items() if len(checks)
        ]
        draft.findings.append(f"In all, the audit found {'; and '.join(kinds)}.")
        draft.blocks.append(_findings_table(findings))
    facts = tables.facts("audit_findings")
    if facts["n_windows"]:
        _add_alignment(draft, tables["audit_sample"], facts["by_source"], findings, _scope(tables), _doubts(tables))
    draft.methods.append(
        f"{facts['n_rebuilt']:,} of {counted(facts['n_windows'], 'sampled window')} could be rebuilt, and were checked "
        f"against {' and '.join(facts['compared_with'])}."
    )
    if "audit_windows" in tables and (offsets := tables.facts("audit_windows")["row_offsets"]):
        draft.methods.append(f"Rows were compared at these offsets from the current frame: {'; '.join(offsets)}.")
    if len(facts["compared_with"]) == 1:
        draft.limits.append("Windows were checked against their sources only, not against what a trainer is fed.")


def _scope(tables: Published) -> str:
    """What "no fault" does not speak for."""
    settings, sentences = tables.settings("audit_findings"), []
    if not settings["windows"] and not settings["loader"]:
        sentences.append("That is of the sources alone: what a trainer is fed was not compared.")
    elif ignored := settings["ignore"]:
        sentences.append(f"Left out by `ignore`: {some(ignored, 12)}.")
    if "audit_videos" in tables and not (checked := tables["audit_videos"]["is_checked"]).all():
        episodes = f"{(~checked).sum():,} of {counted(len(checked), 'episode')}"
        sentences.append(f"What the videos show was not wholly checked in {episodes}.")
    return " ".join(sentences)


def _doubts(tables: Published) -> list[str]:
    if "audit_windows" not in tables:
        return ["The windows have to be rebuilt: run the audit again."]
    return tables.facts("audit_windows")["doubts"]


def add_text(draft: SectionDraft, tables: Published) -> None:
    facts, settings = tables.facts("audit_findings"), tables.settings("audit_findings")["text"]
    if settings["cache"]:
        _add_caches(draft, facts["n_caches"], facts["n_caches_faulty"], facts["n_reencoded"])
        if settings["scan"] == "sample":
            draft.limits.append("Only the text caches of the sampled windows were checked.")
        if facts["n_reencoded"]:
            draft.methods.append(f"The texts of {counted(facts['n_reencoded'], 'cache')} were encoded again.")
        else:
            draft.limits.append("No text was encoded again, so a well-formed but stale cache would pass.")
    else:
        draft.limits.append("Text caches were not checked, as none is set.")
    if settings["tokenizer"] or settings["encoder"]:
        draft.methods.append(f"The tokens of {counted(facts['n_texts'], 'rendered text')} were counted.")
    else:
        draft.limits.append("Token lengths were not checked, as no tokenizer is set.")


def _add_caches(draft: SectionDraft, n_caches: int, n_faulty: int, n_reencoded: int) -> None:
    """Every cache's form is checked. Only those that are encoded again can be found stale."""
    checked = f"Of {counted(n_caches, 'text cache')} checked"
    bound = unseen_bound(np.full(n_reencoded, n_caches / n_reencoded)) if n_reencoded else 1.0
    verdict = fault_verdict(n_faulty, n_caches, bound)
    draft.numbers |= {"caches": f"{n_caches:,}", "faulty caches": f"{n_faulty:,}" if n_caches else UNDECIDED}
    draft.numbers["caches verdict"] = verdict
    if verdict != UNDECIDED:
        draft.findings.append(f"{checked}, {f'{n_faulty:,}' if n_faulty else 'none'} had a fault.")
    elif not n_caches:
        draft.findings.append(f"The text caches are {UNDECIDED}: no sampled window has a text, so none was checked.")
    else:
        stale = "set `encoder`"
        if n_reencoded:
            stale = f"{n_reencoded:,} were encoded again, so up to {percent(bound)} may be. Raise `reencode`"
        draft.findings.append(f"{checked}, all are well formed. Whether some are stale is {UNDECIDED}: {stale}.")


def _add_alignment(
    draft: SectionDraft,
    sample: pd.DataFrame,
    by_source: dict[str, dict[str, int]],
    findings: pd.DataFrame,
    scope: str = "",
    doubts: Sequence[str] = (),
) -> None:
    # A stratified share depends on each source's count alone, not on which of its windows they are.
    counts = sample["source"].map({source: count["n_faulty"] for source, count in by_source.items()})
    touched, weights = sample.groupby("source").cumcount() < counts, sample["weight"].to_numpy()
    n_faulty, everything = int(touched.sum()), f"all {round(weights.sum()):,} windows"
    share = stratified_share(touched.to_numpy(), weights, pd.factorize(sample["source"])[0])
    bound = share.high if n_faulty else unseen_bound(weights)
    found = findings[findings["check"].isin(ALIGNMENT_ERRORS)]
    # Every episode's files are checked, so a fault may be known that the sample missed.
    verdict = fault_verdict(n_faulty or len(found), len(sample), bound, doubts)
    draft.numbers |= {
        "alignment verdict": verdict,
        "misaligned windows": f"{n_faulty:,}",
        "misaligned share": percent(share.value) if n_faulty or verdict == "no fault" else UNDECIDED,
        "misaligned upper bound": UNDECIDED if doubts else percent(bound),
    }
    sampled = counted(len(sample), "sampled window")
    at_most = f"With 95% confidence, at most {percent(bound)} of {everything} have one."
    if n_faulty:
        sentences = [
            f"{n_faulty:,} of {len(sample):,} sampled windows have an alignment fault, or are in an episode or source "
            f"that has one: {with_interval(share.value, share.low, share.high)} of {everything}.",
            *_causes(found[found["source"].isin(sample.loc[touched, "source"])]),
        ]
        if doubts:
            sentences += ["There may be more.", *doubts]
    elif verdict == "no fault":
        supports = at_most if weights.max() > 1 else "The sample holds every window."
        sentences = [f"No alignment fault was found in {sampled}.", supports, scope]
    elif verdict == "faulty":
        causes = some(found["check"].value_counts().index, 4)
        sentences = [f"There are alignment faults ({causes}), though none touches the {sampled}.", *doubts]
    elif doubts:
        sentences = [f"Alignment is {UNDECIDED}: what was compared agrees in {sampled}, but not all was.", *doubts]
    else:
        sentences = [
            f"Alignment is {UNDECIDED}: {sampled} without a fault are too few.",
            at_most,
            f"Raise sample_size to bring that under {CLEAN_BELOW:.0%}.",
        ]
    draft.findings.append(" ".join(filter(None, sentences)))


def _causes(found: pd.DataFrame) -> Iterator[str]:
    """One fault of a whole source counts against all its windows, and would otherwise read as thousands of faults."""
    wide = found["episode_index"].isna() & found["window_id"].isna()
    sources = [f"in {row.source}, {row.detail}" for row in found[wide].drop_duplicates("source").itertuples()]
    others = found.loc[~found["source"].isin(found.loc[wide, "source"]), "check"].value_counts().index
    if sources:
        yield f"A fault of a whole source counts against each of its windows: {'; '.join(sources[:3])}."
    if len(others):
        yield f"{'Elsewhere the' if sources else 'The'} causes are: {some(others, 4)}."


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


def add_design(draft: SectionDraft, tables: Published) -> None:
    sources, settings = tables["audit_sources"], tables.settings("audit_sources")
    total = sources[["n_windows", "n_sampled", "n_episodes_sampled"]].sum()
    most = sources["most_from_one_episode"].max()
    draft.numbers |= {
        "sources": f"{len(sources):,}",
        "windows": f"{total.n_windows:,}",
        "sampled windows": f"{total.n_sampled:,}",
        "sampled episodes": f"{total.n_episodes_sampled:,}",
    }
    draft.findings.append(
        f"The sample is {total.n_sampled:,} of {counted(total.n_windows, 'window')} in "
        f"{counted(len(sources), 'source')}, from {counted(total.n_episodes_sampled, 'distinct episode')}, "
        f"with at most {most:,} from one episode."
    )
    draft.methods.append(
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
    draft.blocks.append(TableBlock("audit_sample", "Sample design", caption, frame, columns, "audit_sources"))
