"""The picture that shows why an episode's video was flagged."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from scenebench_assets.audit.jpegs import save_jpeg
from scenebench_assets.audit.video.clips import Clip, read_clips
from scenebench_assets.audit.video.flow_model import FlowModel
from scenebench_assets.core.errors import InputError

_TILE, _TILES, _CAPTION_PX, _PLOT_PX = (160, 120), 4, 16, 90
_WIDTH = _TILE[0] * _TILES
_COLOURS = ("#0072b2", "#d55e00")
_LONGEST_PLOT_S = 15


@dataclass(frozen=True)
class Strip:
    path: Path
    camera: str
    clip: Clip
    first: int
    last: int


@dataclass(frozen=True)
class Plot:
    """The strongest motion that some rows predict, and the same in a video, at even times."""

    rows: str
    curves: np.ndarray

    @classmethod
    def of(cls, rows: str, state: np.ndarray, flow: np.ndarray, model: FlowModel, shift: int = 0) -> Self:
        expected, observed = model.expected(state)[:, 0], model.observed(flow)[:, 0]
        steps = np.arange(len(observed)) * model.signals.step
        frames = np.linspace(0, min(float(steps[-1]), _LONGEST_PLOT_S * model.signals.fps), _WIDTH)
        # Both at the video's rate, or the rows would show detail that it cannot.
        predicted = np.interp(steps, np.arange(len(expected)) + model.lag + shift, expected, left=0, right=0)
        return cls(rows, np.array([np.interp(frames, steps, curve) for curve in (predicted, observed)]))


@dataclass(frozen=True)
class Evidence:
    strips: list[Strip]
    """The episode's own, and one to compare it with."""
    plots: list[Plot]
    """Against its own rows, and against those that it fits."""


def draw(evidence: Evidence, folder: Path) -> str:
    """The name of the JPEG in `folder`."""
    return save_jpeg(np.vstack([*map(_strip, evidence.strips), *map(_plot, evidence.plots)]), folder)[0]


def _strip(strip: Strip) -> np.ndarray:
    """A frame that does not decode stays grey."""
    picture = Image.new("RGB", (_WIDTH, _CAPTION_PX + _TILE[1]), "white")
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, _CAPTION_PX, *picture.size), "grey")
    numbers = np.linspace(strip.first, min(strip.last, strip.clip.length - 1), _TILES).round().astype(int).tolist()
    for place, number in enumerate(numbers):
        pen.text((place * _TILE[0] + 2, 2), f"episode {strip.clip.episode}, frame {number}", "black")
    with suppress(InputError):
        for frames in read_clips(strip.path, strip.camera, [strip.clip], numbers):
            for place, frame in enumerate(frames):
                if frame is not None:
                    picture.paste(ImageOps.pad(frame.to_image(), _TILE), (place * _TILE[0], _CAPTION_PX))
    return np.asarray(picture)


def _plot(plot: Plot) -> np.ndarray:
    picture = Image.new("RGB", (_WIDTH, _CAPTION_PX + _PLOT_PX), "white")
    pen = ImageDraw.Draw(picture)
    labels = (f"motion predicted from {plot.rows}", "motion in the video")
    for place, (curve, label, colour) in enumerate(zip(plot.curves, labels, _COLOURS, strict=True)):
        pen.text((place * _WIDTH // 2 + 2, 2), label, colour)
        heights = _CAPTION_PX + _PLOT_PX / 2 * (1 - 0.95 * curve / max(np.abs(curve).max(), 1e-9))
        pen.line(np.c_[np.linspace(0, _WIDTH, len(curve)), heights].ravel().tolist(), colour, 2)
    return np.asarray(picture)
