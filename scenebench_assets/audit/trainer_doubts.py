"""What the trainer is fed and the audit did not compare. Each doubt is a sentence, with what would settle it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from scenebench_assets.audit.schemas import WINDOW_KEY
from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.audit.trainer import TrainerInput, prompt_fit
from scenebench_assets.core.errors import some

_IN_EVERY_WINDOW = ("state", "future_state", "action", "prompt")

type Windows = Sequence[tuple[TrainerInput, dict[str, Any]]]
"""What one place feeds each window, and the window's row of `audit_windows`."""


def compared_names(windows: Windows) -> set[str]:
    return {name for fed, _ in windows for name in fed.values} - {"error"}


def doubts_about(origin: str, windows: Windows, settings: AuditSettings) -> Iterator[str]:
    compared = compared_names(windows)
    left = {name: None for fed, _ in windows for name, ours in fed.meanings.items() if ours not in compared}
    if left:
        yield (
            f"The {origin} also gives {some((f'`{name}`' for name in left), 12)}, which the audit did not compare: "
            "name such a key in [audit.columns], or in `ignore` if it needs no check."
        )
    answered = [(fed, row) for fed, row in windows if "error" not in fed.values]
    n_bare = sum(fed.values.keys() <= {*WINDOW_KEY} for fed, _ in answered)
    # A table may just list the windows that a loader then gives.
    if n_bare and (origin == "loader" or not settings.loader):
        yield (
            f"The {origin} has nothing to compare for {n_bare:,} of {len(windows):,} windows: it needs a value such as "
            "state, action or l1. Name yours in [audit.columns]."
        )
    expected = [name for name in _IN_EVERY_WINDOW if name in compared]
    for name, count in Counter(name for fed, _ in answered for name in expected if name not in fed.values).items():
        yield f"The {origin} has no {name} for {count:,} of {len(windows):,} windows: give it for all."
    if n_wrapped := sum(row["is_rebuilt"] and prompt_fit(fed, row, settings) == "wrapped" for fed, row in answered):
        yield (
            f"The {origin}'s prompt has words besides the instruction in {n_wrapped:,} of {len(windows):,} windows: "
            "give its template in [audit.text] renderings."
        )
