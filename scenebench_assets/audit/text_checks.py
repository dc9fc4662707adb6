"""The sampled windows' rendered texts: their token lengths and their caches."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.audit.caches import Reencoding, check_caches, stale_caches
from scenebench_assets.audit.rendering import render, target_template, text_sha256
from scenebench_assets.audit.settings import LEVELS, TextSettings
from scenebench_assets.core.digests import digest, fingerprint
from scenebench_assets.core.file_scans import cached_results
from scenebench_assets.core.paths import expand, nameable
from scenebench_assets.core.work import WorkContext
from scenebench_assets.models.text_encoder import count_tokens


@dataclass
class _Use:
    """The windows that render to one text. Its findings go on the first."""

    first: dict[str, Any]
    rendering: str
    windows: set[str] = field(default_factory=set)

    def finding(self, check: str, problem: str, text: str, path: str | None = None) -> dict[str, Any]:
        shown = text if len(text) <= 160 else f"{text[:160]}…"
        detail = f"{problem} (`{self.rendering}` of {len(self.windows):,} sampled windows: {shown!r})"
        return self.first | {"path": path, "check": check, "detail": detail}


def model_folders(settings: TextSettings, root: Path) -> list[Path]:
    """The tokenizer and encoder that are folders in the project, and not Hugging Face names."""
    return [root / name for name in (settings.tokenizer, settings.encoder) if name and (root / name).is_dir()]


def check_text(
    windows: pd.DataFrame, settings: TextSettings, root: Path, work: WorkContext
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Rows for `audit_findings`, one for each distinct text or file at fault, and facts about what was checked."""
    rebuilt = windows[windows["is_rebuilt"]]
    shown = _uses(rebuilt, settings.renderings)
    hidden = _uses(rebuilt, {name: target_template(template) for name, template in settings.renderings.items()})
    findings: list[dict[str, Any]] = []
    facts: dict[str, Any] = dict.fromkeys(("n_texts", "n_caches", "n_caches_faulty", "n_reencoded"), 0)
    facts["n_windows_with_blank_level"] = int(rebuilt[list(LEVELS)].isna().any(axis=1).sum())
    tokenizer, encoder = (
        str(root / name) if name and (root / name).is_dir() else name
        for name in (settings.tokenizer or settings.encoder, settings.encoder)
    )
    weights = fingerprint([path for folder in model_folders(settings, root) for path in expand(folder)])
    tokens = _token_counts([*shown, *hidden], tokenizer, weights, work) if tokenizer else {}
    for side, uses, most in (("encoder", shown, settings.max_tokens), ("decoder", hidden, settings.max_target_tokens)):
        counts = {text: tokens[text] for text in uses if text in tokens}
        facts |= {"n_texts": len(tokens), f"most_{side}_tokens": max(counts.values(), default=None)}
        findings += [
            uses[text].finding(f"{side}_tokens", f"{count} tokens, and the {side} takes {most}", text)
            for text, count in counts.items()
            if count > most
        ]
    if not settings.cache:
        return findings, facts

    texts: dict[str, str | None] = {str(settings.cache).replace("{sha256}", text_sha256(text)): text for text in shown}
    if settings.scan == "all":
        texts = dict.fromkeys(str(nameable(path)) for path in expand(settings.cache)) | texts
    counted = [tokens.get(text) if text else None for text in texts.values()]
    faults = dict(zip(texts, check_caches(list(texts), settings, counted, work), strict=True))
    if encoder and tokenizer:
        # File names are hashes, so the first few are a random few.
        sound = sorted(path for path, text in texts.items() if text and not faults[path])[: settings.reencode]
        jobs = [Reencoding(path, texts[path] or "", encoder, tokenizer, weights, settings.max_tokens) for path in sound]
        for path, problem in zip(sound, stale_caches(jobs, work), strict=True):
            faults[path] += [("cache_stale", problem)] if problem else []
        facts["n_reencoded"] = len(jobs)
    for path, found in faults.items():
        for check, problem in found:
            text, relative = texts[path], os.path.relpath(path, root)
            unused = {"path": relative, "check": check, "detail": problem}
            findings.append(shown[text].finding(check, problem, text, relative) if text else unused)
    return findings, facts | {"n_caches": len(texts), "n_caches_faulty": sum(map(bool, faults.values()))}


def _uses(windows: pd.DataFrame, templates: dict[str, str]) -> dict[str, _Use]:
    alike: dict[tuple[Any, ...], list[dict[Any, Any]]] = {}
    for window in windows[["source", "episode_index", "window_id", *LEVELS]].to_dict("records"):
        alike.setdefault(tuple(window.pop(level) for level in LEVELS), []).append(window)
    uses: dict[str, _Use] = {}
    for levels, same in alike.items():
        for name, template in templates.items():
            if text := render(template, dict(zip(LEVELS, levels, strict=True))):
                uses.setdefault(text, _Use(same[0], name)).windows.update(window["window_id"] for window in same)
    return uses


def _token_counts(texts: list[str], tokenizer: str, weights: str, work: WorkContext) -> dict[str, int]:
    by_key = {digest(tokenizer, weights, text)[:32]: text for text in texts}

    def compute(missing: list[str]) -> Iterable[tuple[str, Any]]:
        counts = count_tokens(tokenizer, [by_key[key] for key in missing])
        return ((key, {"tokens": count}) for key, count in zip(missing, counts, strict=True))

    found = cached_results(work.cache("audit_tokens"), by_key, compute)
    return {text: each["tokens"] for text, each in zip(by_key.values(), found, strict=True)}
