"""Which episodes to train on, and why not the others."""

from collections import defaultdict

import pandas as pd

from scenebench_assets.audit.keep import EPISODE_KEY, own_findings, worst_first
from scenebench_assets.audit.plots import MOST_SHOWN
from scenebench_assets.audit.report.cases import fits
from scenebench_assets.audit.report.wording import counted, in_words
from scenebench_assets.core.errors import some
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Column, GalleryBlock, Media, SectionDraft, TableBlock

_MOST_LISTED = 200
_PICTURED = ("audit_plots", "audit_videos")


def add_keep(draft: SectionDraft, tables: Published) -> None:
    keep, findings = tables["audit_keep"], tables["audit_findings"]
    # A list that is left from earlier findings would be explained by the wrong ones.
    if keep.empty or not fits(tables, "audit_keep"):
        return
    own = own_findings(findings)
    kept = keep[keep["keep"]]
    counts = {
        "episodes": len(keep),
        "kept episodes": len(kept),
        "dropped episodes": len(keep) - len(kept),
        "warned episodes": int((kept["reasons"].map(len) > 0).sum()),
        "unchecked episodes": int((kept["unchecked"].map(len) > 0).sum()),
    }
    draft.numbers |= {name: f"{count:,}" for name, count in counts.items()}
    draft.findings.append(_lead(counts, own, findings.drop(own.index)))
    draft.blocks.append(_by_source(keep))
    if worst := worst_first(findings):
        ranked = keep.set_index(EPISODE_KEY).loc[worst]
        if rows := _pictured(tables, ranked.head(MOST_SHOWN)):
            caption = f"Worst first. Of the {MOST_SHOWN} worst episodes, those whose fault a plot or a picture shows."
            draft.blocks.append(GalleryBlock("audit_episodes", "Why these episodes", caption, rows))
        draft.blocks.append(_listed(ranked))
    draft.methods.append(
        "Every episode was compared with the others of its source. It left the keep list for an error in its own rows "
        "or videos that its source does not accept."
    )
    reasons = kept["unchecked"].explode().dropna().value_counts()
    if len(reasons):
        listed = some((f"{why} ({counted(n, 'episode')})" for why, n in reasons.items()), 4)
        draft.limits.append(f"Kept, but not wholly checked: {listed}.")


def _lead(counts: dict[str, int], own: pd.DataFrame, others: pd.DataFrame) -> str:
    n, dropped = counts["episodes"], counts["dropped episodes"]
    if dropped:
        errors = own[own["severity"] == "error"].drop_duplicates([*EPISODE_KEY, "check"])
        sentences = [
            f"By machine checks alone, with no labels, train on {counts['kept episodes']:,} of "
            f"{counted(n, 'episode')}, and leave out {dropped:,} for faulty rows or videos: "
            f"{in_words(errors['check'])}."
        ]
    else:
        held = f"all {n:,} episodes" if n > 1 else "the one episode"
        sentences = [f"By machine checks alone, with no labels, the keep list holds {held}."]
    if len(left := others[others["severity"] == "error"]):
        sentences.append(f"The keep list does not mend {counted(len(left), 'other error')}: {in_words(left['check'])}.")
    doubts = {"with a warning": counts["warned episodes"], "not wholly checked": counts["unchecked episodes"]}
    if any(doubts.values()):
        sentences.append(f"Those kept include {' and '.join(f'{k:,} {what}' for what, k in doubts.items() if k)}.")
    elif not dropped and left.empty:
        sentences.append("No check found a fault in an episode's own rows or videos.")
    return " ".join(sentences)


def _by_source(keep: pd.DataFrame) -> TableBlock:
    parts = {
        "n": 1,
        "n_kept": keep["keep"],
        "n_dropped": ~keep["keep"],
        "n_warned": keep["keep"] & (keep["reasons"].map(len) > 0),
        "n_unchecked": keep["keep"] & (keep["unchecked"].map(len) > 0),
        "n_trimmed": keep["keep"] * (keep["trim_start"] + keep["trim_end"]),
    }
    frame = keep.assign(**parts).groupby("source", as_index=False)[list(parts)].sum()
    columns = [
        Column("source", "Source"),
        Column("n", "Episodes", "count"),
        Column("n_dropped", "Left out", "count"),
        Column("n_kept", "Episodes", "count", group="Kept"),
        Column("n_warned", "Warned", "count", group="Kept"),
        Column("n_unchecked", "Not wholly checked", "count", group="Kept"),
        Column("n_trimmed", "Frames to trim", "count", group="Kept"),
    ]
    caption = "Episodes kept for training. An episode is left out for an error in its own rows or videos."
    return TableBlock("audit_keep", "Keep list", caption, frame, columns, "audit_keep", headline=True)


def _pictured(tables: Published, ranked: pd.DataFrame) -> list[tuple[str, list[Media]]]:
    images = defaultdict(list)
    for name in _PICTURED:
        if fits(tables, name):
            for source, episode, image in tables[name].dropna(subset="image")[[*EPISODE_KEY, "image"]].to_numpy():
                images[source, episode].append(tables.root / image)
    rows = []
    for row in ranked.reset_index().to_dict("records"):
        if paths := images[row["source"], row["episode_index"]]:
            heading = f"{row['source']}, episode {row['episode_index']}: {'kept' if row['keep'] else 'left out'}"
            why = " ".join(f"{reason}." for reason in row["reasons"][:3])
            rows.append((heading, [Media(path, "" if at else why) for at, path in enumerate(paths)]))
    return rows


def _listed(ranked: pd.DataFrame) -> TableBlock:
    frame = ranked.head(_MOST_LISTED).reset_index()
    frame["verdict"] = frame["keep"].map({True: "kept", False: "left out"})
    frame["why"] = [". ".join(reasons) for reasons in frame["reasons"]]
    columns = [
        Column("source", "Source"),
        Column("episode_index", "Episode"),
        Column("verdict", "Verdict"),
        Column("why", "Why"),
    ]
    caption = f"{len(frame):,} of {counted(len(ranked), 'episode')} with a finding. The audit_keep table has them all."
    shown = frame[[column.key for column in columns]].astype({"episode_index": "str"})
    return TableBlock("audit_worst", "Episodes, worst first", caption, shown, columns, "audit_keep", paper=False)
