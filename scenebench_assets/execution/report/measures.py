"""What is said of the metrics, and of a track's agreement with the reference track."""

import math

import pandas as pd

from scenebench_assets.execution.report.track import Track
from scenebench_assets.report.content import Block, Column, TableBlock
from scenebench_assets.stats.gaps import ALPHA

_MMRV, _PEARSON = ("mmrv", "mmrv_ci_low", "mmrv_ci_high"), ("pearson_r", "pearson_ci_low", "pearson_ci_high")


def blocks(track: Track) -> list[Block]:
    found: list[Block] = []
    if not track.metrics.empty:
        found.append(_means(track))
    if not track.metric_pairs.empty:
        found.append(_gaps(track))
    if not track.agreement.empty:
        found.append(_agreement(track))
    return found


def findings(track: Track) -> list[str]:
    sentences = []
    for metric, pairs in track.metric_pairs.groupby("metric", sort=False):
        sentence = f"On {metric}, {pairs['significant'].sum():,} of {len(pairs):,} pairs of cells differ"
        for _, pair in pairs[pairs["significant"]].head(1).iterrows():
            lower = pair["cell_b" if pair["gap"] > 0 else "cell_a"]
            low, high = sorted(pair[["gap_ci_low", "gap_ci_high"]].abs())
            interval = "" if math.isnan(low) else f" [{low:.3g}, {high:.3g}]"
            sentence += f": {pair['higher']} is above {lower} by {abs(pair['gap']):.3g}{interval}"
        sentences.append(f"{sentence}.")
    for _, row in track.agreement[track.agreement["stratum"] == "all"].iterrows():
        sentence = (
            f"Against the {track.facts['tracks'][0]} track, on {row['n_cells']:,} cells, MMRV is {_bounded(row, _MMRV)}"
        )
        sentence += "" if pd.isna(row["pearson_r"]) else f" and Pearson's r is {_bounded(row, _PEARSON)}"
        left_out = f" Cells without a rank on both are left out: {row['n_left_out']:,}." if row["n_left_out"] else ""
        sentences.append(f"{sentence}.{left_out}")
    return sentences


def numbers(track: Track) -> dict[str, str]:
    means = track.metrics[track.metrics["stratum"] == "all"].dropna(subset="mean")[["cell", "metric", "mean"]]
    found = {f"{cell} mean {metric}": f"{mean:.{_digits(means)}f}" for cell, metric, mean in means.to_numpy()}
    for _, row in track.agreement[track.agreement["stratum"] == "all"].iterrows():
        found |= {name: f"{row[name]:.3f}" for name in ("mmrv", "pearson_r") if pd.notna(row[name])}
    return {key: text.replace("-", "−") for key, text in found.items()}


def _bounded(row: pd.Series, names: tuple[str, ...]) -> str:
    return "{:.3f} [{:.3f}, {:.3f}]".format(*row[list(names)]).replace("-", "−")


def _digits(metrics: pd.DataFrame) -> int:
    """Enough for three figures of the smallest metric."""
    size = metrics["mean"].abs().groupby(metrics["metric"]).max().min()
    return min(8, max(1, 2 - math.floor(math.log10(size)))) if size > 0 else 3


def _means(track: Track) -> TableBlock:
    overall = track.metrics[track.metrics["stratum"] == "all"].sort_values("metric", kind="stable")
    unit = "training seeds" if track.has_seeds else "trials or their episodes"
    caption = (
        f"The mean of each metric{track.where}, with a 95% interval over {unit}: Student's, extended on the skewed "
        "side. Trials without a value are left out, and counted as missing."
    )
    columns = [
        Column("metric", "Metric"),
        Column("cell", "Cell", "name"),
        Column("n", "n", "count"),
        Column("n_missing", "Missing", "count"),
        Column("mean", "Mean", "number", _digits(overall), ("ci_low", "ci_high")),
    ]
    return track.table(
        "exec_metrics", "Metrics", caption, overall, columns, source="exec_metrics", headline=not track.label
    )


def _gaps(track: Track) -> TableBlock:
    pairs = track.metric_pairs
    caption = (
        "The gap is A less B, with a 95% interval. Holm's p is corrected for the pairs of one metric. Higher names the "
        f"cell with the higher mean where that p is below {ALPHA}; a dash there is undecided."
    )
    verdict = pairs["gap"].gt(0).map({True: "A", False: "B"}).where(pairs["significant"])
    columns = [
        Column("metric", "Metric"),
        Column("cell_a", "A", "name"),
        Column("cell_b", "B", "name"),
        Column("n_a", "n of A", "count"),
        Column("n_b", "n of B", "count"),
        Column("gap", "Gap", "signed", _digits(track.metrics), ("gap_ci_low", "gap_ci_high")),
        Column("p_holm", "Holm p", "p", unshown=("p_value", "test")),
        Column("verdict", "Higher"),
    ]
    name = "exec_metric_pairs"
    return track.table(name, "Gaps in the metrics", caption, pairs.assign(verdict=verdict), columns, source=name)


def _agreement(track: Track) -> TableBlock:
    reference, name = track.facts["tracks"][0], "exec_track_agreement"
    caption = (
        f"How well the {track.name} track ranks the cells as the {reference} track does. MMRV is the mean, over cells, "
        f"of the largest gap on {reference} that {track.name} orders differently; 0 is the same order. Brackets are "
        "95% intervals, for the chance in each rate and, for r, in the choice of cells."
    )
    columns = [
        Column("stratum", "Stratum"),
        Column("n_cells", "Cells", "count"),
        Column("mmrv", "MMRV", "number", 3, _MMRV[1:]),
        Column("pearson_r", "Pearson's r", "number", 3, _PEARSON[1:]),
    ]
    return track.table(
        name, f"Agreement with {reference}", caption, track.agreement, columns, source=name, headline=True
    )
