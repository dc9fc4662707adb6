"""Text caches: what each file holds, and whether that is what it should."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scenebench_assets.audit.faults import without_path
from scenebench_assets.audit.settings import TextSettings
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.file_scans import scan_files
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.tensors import Tensor, read_tensors
from scenebench_assets.models.text_encoder import encode

_STALE = 0.25
"""How far a token's vector may be from the encoder's, as a share of its length. Running in BF16 stays well below."""


@dataclass(frozen=True)
class _File:
    path: str


@dataclass(frozen=True)
class Reencoding:
    path: str
    text: str
    encoder: str
    tokenizer: str
    weights: str
    """Changes when the files of a local encoder do."""
    max_tokens: int


def check_caches(
    paths: Sequence[Path | str],
    settings: TextSettings,
    tokens: Sequence[int | None] | None = None,
    work: WorkContext | None = None,
) -> list[list[tuple[str, str]]]:
    """The check and detail of each file's faults. `tokens` has the token count of each file's text, where known."""
    files, gil_s = [_File(str(path)) for path in paths], len(paths) / 10_000
    held = scan_files(
        _describe, files, work or WorkContext(), "audit_caches", "Scanning caches", batch=256, gil_s=gil_s
    )
    readable = [cache for cache in held if "error" not in cache]
    widths = Counter(cache["shape"][-1] for cache in readable if cache["shape"])
    width = settings.width or max(widths, key=lambda width: (widths[width], width), default=0)
    masked = 2 * sum("mask" in cache for cache in readable) >= len(readable)
    return [
        list(_faults(cache, settings, width, masked, count))
        for cache, count in zip(held, tokens or [None] * len(held), strict=True)
    ]


def _parts(path: str) -> tuple[Tensor, np.ndarray | None, dict[str, Tensor]]:
    """The vectors are the largest tensor, and the mask is the one with `mask` in its name."""
    tensors = read_tensors(path)
    masks = [name for name in tensors if "mask" in name.lower()]
    if not (others := [tensor for name, tensor in tensors.items() if name not in masks]):
        raise InputError("this file holds no vectors", path)
    return (
        max(others, key=lambda tensor: tensor.raw.size),
        tensors[masks[0]].raw.astype(bool) if masks else None,
        tensors,
    )


def _unbatched(shape: tuple[int, ...], dimensions: int) -> list[int]:
    return list(shape[1:] if len(shape) == dimensions + 1 and shape[0] == 1 else shape)


def _describe(file: _File) -> dict[str, Any]:
    try:
        vectors, mask, tensors = _parts(file.path)
    except InputError as error:
        path = Path(file.path)
        return {"error": without_path(error, path), "check": "cache_unreadable" if path.exists() else "cache_missing"}
    held: dict[str, Any] = {"dtype": vectors.dtype, "shape": _unbatched(vectors.raw.shape, 2)}
    if vectors.stored_bytes != vectors.raw.nbytes:
        held["bytes"] = [vectors.stored_bytes, vectors.raw.nbytes]
    if broken := [tensor for tensor in tensors.values() if "float" in tensor.dtype and not tensor.is_finite()]:
        wrong = broken[0].non_finite()
        held["non_finite"] = [
            int(np.count_nonzero(wrong)),
            list(map(int, np.unravel_index(wrong.argmax(), wrong.shape))),
        ]
    if mask is not None:
        flat = mask.tobytes()
        held["mask"] = [_unbatched(mask.shape, 1), flat.count(1), b"\0\1" in flat and b"\1\0" in flat]
    return held


def _faults(
    cache: dict[str, Any], settings: TextSettings, width: int, masked: bool, tokens: int | None
) -> Iterator[tuple[str, str]]:
    if "error" in cache:
        yield cache["check"], "there is no such file" if cache["check"] == "cache_missing" else cache["error"]
        return
    shape, most = cache["shape"], settings.max_tokens
    kept = None if tokens is None else min(tokens, most)
    if cache["dtype"] != settings.dtype:
        yield "cache_dtype", f"the vectors are {cache['dtype']}, not {settings.dtype}"
    # With no mask to mark padding, a cache may have just its tokens' rows.
    rows = [most] if "mask" in cache else range(1, most + 1) if kept is None else [most, kept]
    if len(shape) != 2 or shape[0] not in rows or shape[1] != width:
        yield "cache_shape", f"the vectors have shape {shape}, not {[rows[-1], width]}"
    elif problem := _mask_fault(cache.get("mask"), most, masked, kept):
        yield problem
    if "bytes" in cache:
        yield "cache_bytes", "the file stores {:,} bytes for vectors of {:,}: save a clone".format(*cache["bytes"])
    if "non_finite" in cache:
        yield "cache_non_finite", "{:,} values are NaN or infinite, the first at {}".format(*cache["non_finite"])


def _mask_fault(mask: list[Any] | None, most: int, expected: bool, tokens: int | None) -> tuple[str, str] | None:
    if mask is None:
        return ("cache_mask", "there is no mask, and most caches have one") if expected else None
    shape, n_true, has_hole = mask
    if shape != [most]:
        return "cache_mask", f"the mask has shape {shape}, not {[most]}"
    if has_hole or not n_true:
        return "cache_mask", "the mask has a hole" if has_hole else "the mask is all false"
    if tokens not in (None, n_true):
        return "cache_mask", f"the mask keeps {n_true} tokens, and the text has {tokens}"
    if tokens is None and n_true == most:
        return "cache_mask_full", f"all {most} places of the mask are true, so the text may have been cut"
    return None


def stale_caches(jobs: Sequence[Reencoding], work: WorkContext) -> list[str | None]:
    """How each cache differs from its text encoded anew, or None where it does not."""
    results = scan_files(_reencode, jobs, work, "audit_reencoded", "Re-encoding texts", most=1)
    return [result["problem"] for result in results]


def _reencode(job: Reencoding) -> dict[str, Any]:
    fresh = encode(job.encoder, job.tokenizer, job.text, job.max_tokens)
    vectors, mask, _ = _parts(job.path)
    stored = vectors.values().reshape(-1, vectors.raw.shape[-1])
    stored = stored[: len(fresh)] if mask is None else stored[mask.ravel()]
    if stored.shape != fresh.shape:
        return {"problem": f"its tokens' vectors have shape {list(stored.shape)}, the encoder's {list(fresh.shape)}"}
    lengths = np.linalg.norm(fresh, axis=1)
    # T5's vector for the end token is short, so rounding moves it most.
    away = np.linalg.norm(stored - fresh, axis=1) / np.maximum(lengths, np.median(lengths))
    problem = f"the vector of token {away.argmax()} is {away.max():.0%} away from the encoder's"
    return {"problem": problem if away.max() > _STALE else None}
