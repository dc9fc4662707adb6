"""An external asset above each table, through which Dagster shows it as Unsynced once its own recipe has changed."""

from collections.abc import Collection, Iterator

import dagster as dg

from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.project import Project

_VERSION = "dagster/data_version"
# A version made of fingerprints would not do: a build finds out which files it reads, and Dagster takes the version
# from before it.
_AS_BUILT = "as built"


def recipe_key(name: str) -> dg.AssetKey:
    return dg.AssetKey(f"{name}_recipe")


def recipe_specs(project: Project) -> Iterator[dg.AssetSpec]:
    for name in with_recipes(project):
        settings = ", ".join(f"`{setting}`" for setting in project.tables[name].settings)
        description = f"The files and labels that {name} reads, and its settings: {settings}."
        yield dg.AssetSpec(recipe_key(name), description=description, group_name="recipes")


def with_recipes(project: Project) -> list[str]:
    """The others rest on tables alone, which Dagster follows by itself."""
    return [name for name, table in project.tables.items() if table.settings]


def as_built(project: Project, instance: dg.DagsterInstance, names: Collection[str]) -> list[dg.AssetMaterialization]:
    """For a run to report before it builds these tables."""
    return _news(instance, {name: (_AS_BUILT, "") for name in with_recipes(project) if name in names})


def as_they_are(
    freshness: Freshness, instance: dg.DagsterInstance, left_alone: Collection[str]
) -> list[dg.AssetMaterialization]:
    """For the sensor to report."""
    statuses = {name: freshness.own(name) for name in with_recipes(freshness.project) if name not in left_alone}
    versions = {name: (_AS_BUILT, "") if own.is_current else ("changed", own.cause) for name, own in statuses.items()}
    return _news(instance, versions)


def _news(instance: dg.DagsterInstance, versions: dict[str, tuple[str, str]]) -> list[dg.AssetMaterialization]:
    """An event for each version, with its cause, that Dagster does not have yet."""
    known = {}
    for record in instance.get_asset_records([recipe_key(name) for name in versions]) if versions else ():
        last = record.asset_entry.last_materialization
        if last and last.asset_materialization:
            known[record.asset_entry.asset_key] = (last.asset_materialization.tags or {}).get(_VERSION)
    return [
        dg.AssetMaterialization(recipe_key(name), description=cause or None, tags={_VERSION: version})
        for name, (version, cause) in versions.items()
        if known.get(recipe_key(name)) != version
    ]
