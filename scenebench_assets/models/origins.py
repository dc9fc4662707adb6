"""Which server gave the answers that are cached under a model's name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.store import Store
from scenebench_assets.models.http import ServerSettings


class _Servers(BaseModel):
    first: str
    last: str
    """The server whose answers were used last."""
    uses: dict[str, str]
    """For each address, the server whose answers it uses: its own, unless those of another were kept."""


@dataclass
class Origin:
    """Where today's server has its answers cached. Call `record` as soon as there is one."""

    _servers: _Servers
    _records: Cache
    _model: str
    _recorded: bool = False

    @property
    def shelf(self) -> list[str]:
        """What sets its answers apart in a cache key. The first server's need nothing."""
        return [] if self._servers.last == self._servers.first else [digest(self._servers.last)[:16]]

    def cache(self, answers: Cache) -> Cache:
        return Cache(answers.folder and answers.folder.joinpath(*self.shelf))

    def record(self) -> None:
        """Until then, an address that was mistyped and never answered can be put right without a word."""
        if not self._recorded:
            self._records.put_json(digest(self._model), self._servers.model_dump())
            self._recorded = True


def origin(settings: ServerSettings, section: str, records: Cache, answers: Cache, root: Path, table: str) -> Origin:
    """Raises `InputError` where `url` is new under this model's name, and `on_new_url` does not say what to do.

    `section` is that of the settings, such as `audit.judge`, and `table` is the one that holds the answers.
    """
    if _exists(answers) and not _exists(records):
        _record_older(settings, section, records, root, table)
    url, stored = settings.url, records.get_json(digest(settings.model))
    if stored is None:
        return Origin(_only(url), records, settings.model)
    servers = _Servers.model_validate(stored)
    if settings.on_new_url == "ask_again":
        servers.uses[url] = url
    elif settings.on_new_url == "keep":
        servers.uses.setdefault(url, servers.last)
    elif url not in servers.uses:
        raise InputError(
            f"[{section}] `url` is not the server whose answers are cached under the model {settings.model}, so "
            'nothing was asked. If it serves the same model, set `on_new_url = "keep"` there to keep them. '
            'If not, set `on_new_url = "ask_again"`'
        )
    servers.last = servers.uses[url]
    found = Origin(servers, records, settings.model)
    if servers.last in stored["uses"].values():
        found.record()
    return found


def _record_older(settings: ServerSettings, section: str, records: Cache, root: Path, table: str) -> None:
    """Answers that were stored without their server are of the one in their table's provenance, or else today's."""
    provenance = Store(root / "out" / "tables").provenance(table)
    then: dict[str, Any] = (provenance and provenance.settings.get(section.partition(".")[2])) or {}
    if "on_new_url" not in then:
        servers = {settings.model: settings.url}
        if "url" in then:
            servers[then["model"]] = then["url"]
        for model, url in servers.items():
            Origin(_only(url), records, model).record()


def _only(url: str) -> _Servers:
    return _Servers(first=url, last=url, uses={url: url})


def _exists(cache: Cache) -> bool:
    return cache.folder is not None and cache.folder.exists()
