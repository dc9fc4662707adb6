"""The score files: one `loc` for each query, strategy and model."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from scenebench_assets.core import limits
from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.formats.cells import alike_names, as_name
from scenebench_assets.formats.tables import Field, refuse_repeats, row_error, typed

SCORE_FIELDS = (
    Field("query_id", required=True),
    Field("strategy", "name", required=True),
    Field("model", "name", required=True),
    Field("loc", "number", required=True, blanks=True),
)

COMPLETE = Check("scores_complete", "warn", "Every strategy and model has a score for every query.")
KNOWN = Check("scores_known", "warn", "Every score is for a query in the queries file.")
GROUPED = Check("models_grouped", "warn", "Every model is in one of `model_groups`.")
DISTINCT = Check("names_distinct", "warn", "No two strategies, models or kinds of query differ only in case.")
CHECKS = (COMPLETE, KNOWN, GROUPED, DISTINCT)

type ModelGroups = Mapping[str, Sequence[str]]


def visibility_scores(
    pixels: pd.DataFrame, scores: pd.DataFrame, model_groups: ModelGroups | None = None
) -> TableResult:
    """The scores of the queries in `pixels`. A blank `loc` is a missing score, never a zero."""
    keys = ["strategy", "model", "query_id"]
    scores = typed(scores, SCORE_FIELDS, origin="the scores")
    refuse_repeats(scores, keys)
    if (outside := (scores["loc"] < 0) | (scores["loc"] > 1)).any():
        row = scores[outside].iloc[0]
        raise row_error(row, f"loc is {row['loc']:g}, and must be from 0 to 1")
    known = scores["query_id"].isin(pixels["query_id"])
    kept = scores[known & scores["loc"].notna()].sort_values(keys, ignore_index=True)
    if kept.empty:
        ours, theirs = (some(frame["query_id"].unique(), 3) or "none" for frame in (pixels, scores))
        raise InputError(f"no query has a score. The queries' ids are {ours}, and the scores' are {theirs}")

    # Names come from all rows, so that a run whose every score is blank is counted as missing.
    strategies, models = (sorted(scores[name].unique()) for name in ("strategy", "model"))
    if len(pixels) * len(strategies) * len(models) > limits.TABLE_ROWS:
        sizes = f"{len(pixels):,} queries × {len(strategies):,} strategies × {len(models):,} models"
        raise InputError(f"{sizes} is past the limit of {limits.TABLE_ROWS:,} scores")
    runs = pd.MultiIndex.from_product([strategies, models], names=["strategy", "model"])
    missing = len(pixels) - kept.groupby(["strategy", "model"]).size().reindex(runs, fill_value=0)
    scored = kept["model"].unique().tolist()
    ungrouped = sorted(set(scored).difference(*groups_of(scored, model_groups).values()))
    unknown = scores.loc[~known, ["_file", "_row", "query_id"]]
    return TableResult(
        kept[["query_id", "strategy", "model", "loc"]],
        [
            _completeness(missing, len(pixels)),
            KNOWN.none_of(unknown, "scores that are left out because their query is unknown"),
            GROUPED.none_of(pd.DataFrame({"model": ungrouped}), "models that are left out of the main table"),
            _distinctness(strategies, models, pixels["kind"].dropna()),
        ],
        {"n_missing_scores": int(missing.sum()), "n_unknown_scores": len(unknown), "ungrouped_models": ungrouped},
    )


def groups_of(models: Sequence[str], model_groups: ModelGroups | None) -> dict[str, list[str]]:
    """The configured groups, or the one group `all`."""
    given = model_groups or {"all": models}
    groups = {group: sorted({as_name(name) or name for name in members}) for group, members in given.items()}
    for group, members in groups.items():
        if absent := sorted(set(members) - set(models)):
            raise InputError(f"model group {group}: {some(absent)} has no scores. The models are {some(models, 12)}")
    return groups


def _distinctness(*columns: Iterable[str]) -> CheckResult:
    alike = [" and ".join(names) for column in columns for names in alike_names(column)]
    if not alike:
        return DISTINCT.passed()
    return DISTINCT.failed(f"these names differ only in case, and are counted apart: {some(alike)}")


def _completeness(missing: pd.Series, n_queries: int) -> CheckResult:
    short = missing[missing > 0]
    if short.empty:
        return COMPLETE.passed()
    listed = some(f"{strategy}@{model} lacks {count:,}" for (strategy, model), count in short.items())
    return COMPLETE.failed(
        f"{short.sum():,} scores are missing: of {n_queries:,} queries, {listed}. Each mean is over the scores that "
        "exist, and each difference over the queries that the baseline has too",
        short.rename("n_missing").reset_index(),
    )
