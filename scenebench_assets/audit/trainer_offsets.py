"""The `Offsets` of each value that the trainer is fed: as the settings give them, or as some windows show them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from scenebench_assets.audit.row_offsets import Offsets, consecutive, described, elected, interpret, usual_first
from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.audit.trainer_names import Names
from scenebench_assets.audit.window_rows import WindowsFile, tally_offsets
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.file_scans import scan_files
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.cells import normalized

_MOST_FILES, _MOST_WINDOWS = 8, 64

type Declared = dict[str, int | list[int]]
type Learnt = dict[str, dict[str, Offsets]]
"""For one source, by the place that feeds the trainer and by name."""


def declared_offsets(settings: AuditSettings, columns: Collection[str]) -> Declared:
    """`row_offsets`, by our names. `columns` names the sources' `row_columns`."""
    names, declared = replace(Names.of(settings), ignored=[]), {}
    for name, offsets in settings.row_offsets.items():
        ours = names.meanings([normalized(name)], columns)[normalized(name)]
        if ours is None or ours not in columns:
            raise InputError(f"[audit.row_offsets] names `{name}`, which is not state, action or a numeric column")
        declared[ours] = offsets
    return declared


def learn_offsets(
    jobs: dict[str, list[WindowsFile]], declared: Declared, horizon: int, work: WorkContext
) -> dict[str, Learnt]:
    """By source, since the same `delta_timestamps` are other offsets at another frame rate."""
    probes = [(source, probe) for source, own in jobs.items() for probe in _probes(own)]
    results = scan_files(tally_offsets, [job for _, job in probes], work, "audit_offsets", "Placing the trainer's rows")
    tallies: dict[tuple[str, str], dict[str, dict[int, np.ndarray]]] = defaultdict(lambda: defaultdict(dict))
    for (source, _), result in zip(probes, results, strict=True):
        for origin, name, tally in result.get("tallies", []):
            by_rows = tallies[source, origin][name]
            by_rows[len(tally)] = np.array(tally) + by_rows.get(len(tally), 0)
    learnt: dict[str, Learnt] = {source: {} for source in jobs}
    for (source, origin), by_name in tallies.items():
        own = learnt[source][origin] = {}
        for name in sorted(by_name, key=lambda name: name != "state"):
            # Values that are cut short at an episode's ends have fewer votes than the whole ones.
            tally = max(by_name[name].values(), key=lambda tally: (tally.sum(), len(tally)))
            if (given := declared.get(name)) is not None:
                offsets = given if isinstance(given, list) else consecutive(given, len(tally))
                own[name] = Offsets(offsets, offsets)
            else:
                state = own["state"].expected if "state" in own else []
                own[name] = interpret(name, elected(name, tally), horizon, state)
    return learnt


def _spread[Item](items: list[Item], count: int) -> list[Item]:
    count = min(count, len(items))
    return [items[(2 * at + 1) * len(items) // (2 * count)] for at in range(count)]


def _probes(jobs: list[WindowsFile]) -> list[WindowsFile]:
    """A few of a source's windows, from a few of its files. None where the trainer is fed no numbers."""
    fed = [job for job in jobs if any(numbers for *_, places in job.windows for _, numbers in places)]
    files = _spread(fed, _MOST_FILES)
    return [replace(job, windows=_spread(job.windows, _MOST_WINDOWS // len(files))) for job in files]


def _each(learnt: dict[str, Learnt]) -> Iterator[tuple[str, str, Offsets]]:
    for origins in learnt.values():
        for origin, names in origins.items():
            yield from ((origin, name, offsets) for name, offsets in names.items())


def offsets_used(learnt: dict[str, Learnt]) -> Iterator[str]:
    """In words, for each value that is not just the usual single row."""
    for origin, name, offsets in _each(learnt):
        if offsets.expected != [usual_first(name)]:
            yield f"the {origin}'s {name} at {described(offsets.expected)}"


def ambiguities(learnt: dict[str, Learnt]) -> Iterator[str]:
    for origin, name, offsets in _each(learnt):
        if offsets.is_ambiguous:
            yield (
                f"The {origin}'s {name} has rows at offsets {described(offsets.found)} from the current frame, which "
                "is history or a shift: give the offsets that are meant in [audit.row_offsets]."
            )
