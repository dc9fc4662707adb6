"""The names under which trainers hold what the audit can compare."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from scenebench_assets.audit.channels import Layout
from scenebench_assets.audit.schemas import WINDOW_KEY
from scenebench_assets.audit.settings import LEVELS, AuditSettings
from scenebench_assets.audit.window_rows import PAD
from scenebench_assets.formats.cells import normalized
from scenebench_assets.formats.lerobot import Info
from scenebench_assets.formats.tables import their_names

NUMERIC = ("state", "future_state", "action", "timestamp", "index")
"""Compared with the source's rows, by the worker that reads them."""
_KINDS = {
    **dict.fromkeys((*NUMERIC, "video_time_s"), "numbers"),
    "index": "integers",
    "episode_length": "integer",
    **dict.fromkeys(("data_path", "video_path", "text_sha256"), "json"),
    **dict.fromkeys((*LEVELS, "prompt"), "text"),
}
_USUAL_NAMES = {
    "state": (
        *("observation_state", "observations_state", "obs_state", "states"),
        *("proprio", "observation_proprio", "qpos", "observations_qpos", "agent_pos", "obs_agent_pos"),
    ),
    "future_state": ("future_states",),
    "action": ("actions", "action_chunk"),
    "l3": ("task",),
    "l2": ("subtask",),
    "prompt": ("instruction", "language_instruction", "task_language_instruction", "task_description", "language"),
    "start_frame": ("frame_index",),
}


def row_columns(info: Info, layout: Layout) -> dict[str, list[str]]:
    """The source's columns behind each name of numbers: ours, and each numeric column's own."""
    taken = {*_KINDS, *WINDOW_KEY}
    own = {normalized(name): [name] for name in info.named("float", "int", "bool") if normalized(name) not in taken}
    ours = {"state": layout.state, "future_state": layout.state, "action": layout.action}
    return own | ours | {"timestamp": ["timestamp"], "index": ["index"]}


@dataclass(frozen=True)
class Names:
    """Every name here is `normalized`."""

    kinds: dict[str, Any]
    """Our names, and the kind of cell that a table holds under each."""
    mapped: dict[str, str]
    """Their name to ours, by `[audit.columns]`."""
    ignored: list[str]

    @classmethod
    def of(cls, settings: AuditSettings) -> Names:
        kinds = _KINDS | {f"sha256_{normalized(name)}": "text" for name in settings.text.renderings}
        mapping = their_names(settings.columns).items()
        mapped = {parts[0]: ours for ours, parts in mapping if ours in (*kinds, *WINDOW_KEY) and len(parts) == 1}
        return cls(kinds, mapped, sorted(map(normalized, settings.ignore)))

    def is_ignored(self, name: str) -> bool:
        """`observation_images` also stands for `observation_images_top`."""
        return any(f"{name}_".startswith(f"{ignored}_") for ignored in self.ignored)

    def meanings(self, theirs: Iterable[str], columns: Collection[str]) -> dict[str, str | None]:
        """What each of a trainer's names is compared as, or None. `columns` names the source's `row_columns`.

        The user's mapping comes first, then our own names, the usual ones, and the source's columns.
        """
        meanings: dict[str, str | None] = {name: None for name in theirs if not self.is_ignored(name)}

        def claim(pairs: Iterable[tuple[str, str]]) -> None:
            for name, ours in pairs:
                if name in meanings and meanings[name] is None and ours not in meanings.values():
                    meanings[name] = ours

        claim(self.mapped.items())
        claim((name, name) for name in (*WINDOW_KEY, *self.kinds))
        claim((name, ours) for ours, usual in _USUAL_NAMES.items() for name in usual)
        claim((name, name) for name in columns)
        padded = {name: ours for name, ours in meanings.items() if ours and ours in columns}
        claim((flag + PAD, ours + PAD) for name, ours in padded.items() for flag in (name, ours))
        if "action" in padded.values():
            claim([("is_pad", "action" + PAD)])
        return meanings

    def kind_of(self, ours: str) -> Any:
        return self.kinds.get(ours, "json" if ours.endswith(PAD) else "numbers")
