"""Drawing the synthetic tabletop: a textured table, soft shadows, and shaded faces painted far to near."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

type Point = tuple[float, float, float]
type Colour = tuple[int, int, int]
type Part = tuple[np.ndarray, Colour, int]
"""A mesh, its colour, and a number from 1 to 255 by which its pixels are counted."""

_STYLES = {
    # The table's two tones, its pattern, and the floor.
    "oak": ((206, 168, 118), (170, 126, 80), "planks", (104, 104, 110)),
    "walnut": ((134, 94, 64), (92, 60, 42), "planks", (176, 166, 150)),
    "steel": ((182, 188, 196), (112, 118, 128), "holes", (74, 82, 92)),
    "cloth": ((236, 232, 222), (132, 164, 196), "checks", (138, 104, 76)),
    "mat": ((62, 118, 96), (146, 186, 164), "grid", (150, 150, 146)),
    "marble": ((232, 230, 226), (168, 168, 174), "veins", (62, 58, 58)),
}
STYLES = tuple(_STYLES)
_LIGHT = np.array([0.35, 0.3, 0.887])
_ROOM_M, _TEXELS = 2.4, 1024
_AROUND = np.array([[np.cos(turn), np.sin(turn)] for turn in np.linspace(0, 2 * np.pi, 20, endpoint=False)]).T
_NEAR_M = 0.012


@dataclass(frozen=True)
class Camera:
    eye: Point
    looks_at: Point
    focal: float
    """In image widths."""
    upside_down: bool = False

    def axes(self) -> np.ndarray:
        """Rows: right, down and forward."""
        x, y, z = np.subtract(self.looks_at, self.eye) / np.linalg.norm(np.subtract(self.looks_at, self.eye))
        flat = np.hypot(x, y) * (-1 if self.upside_down else 1)
        return np.array([[y / flat, -x / flat, 0], [z * x / flat, z * y / flat, -flat], [x, y, z]])

    def project(self, points: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Pixel coordinates and depths."""
        local = (points - self.eye) @ self.axes().T
        depth = local[..., 2]
        return local[..., :2] / np.maximum(depth, _NEAR_M)[..., None] * self.focal * size[0] + np.divide(size, 2), depth


def draw(parts: Sequence[Part], camera: Camera, style: str, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The RGB picture, and the number of the part that each pixel shows (0 for none)."""
    picture = _backdrop(camera, style, size).copy()
    picture.paste((20, 18, 24), mask=_shadows(parts, camera, size))
    # Twice the size smooths the edges. The fourth channel carries the parts' numbers until they are read off.
    layer = Image.new("RGBA", (2 * size[0], 2 * size[1]))
    _paint(parts, camera, layer)
    numbers = layer.getchannel("A")
    layer.putalpha(numbers.point([0] + [255] * 255))
    layer = layer.reduce(2)
    picture.paste(layer, mask=layer)
    return np.array(picture), np.asarray(numbers)[::2, ::2]


def _paint(parts: Sequence[Part], camera: Camera, layer: Image.Image) -> None:
    faces = np.concatenate([mesh for mesh, _, _ in parts])
    inks = np.repeat([(*colour, number) for _, colour, number in parts], [len(part[0]) for part in parts], axis=0)
    normals = np.cross(faces[:, 2] - faces[:, 0], faces[:, 3] - faces[:, 1])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    corners, depth = camera.project(faces, layer.size)
    to_eye = camera.eye - faces.mean(axis=1)
    distance = np.linalg.norm(to_eye, axis=1)
    facing = (normals * to_eye).sum(axis=1) / distance
    in_frame = ((corners.max(axis=1) > 0) & (corners.min(axis=1) < layer.size)).all(axis=1)
    shown = np.flatnonzero((facing > 0) & (depth.min(axis=1) > _NEAR_M) & in_frame)
    shown = shown[np.argsort(-distance[shown])]
    light = 0.42 + 0.46 * np.maximum(normals @ _LIGHT, 0) + 0.24 * facing
    inks[:, :3] = np.clip(inks[:, :3] * light[:, None], 0, 255)
    polygon = ImageDraw.Draw(layer).polygon
    for outline, ink in zip(corners[shown].reshape(-1, 8).tolist(), inks[shown].tolist(), strict=True):
        polygon(outline, tuple(ink))


def _shadows(parts: Sequence[Part], camera: Camera, size: tuple[int, int]) -> Image.Image:
    outlines = []
    for mesh, _, _ in parts:
        points = mesh.reshape(-1, 3)
        cast = points - points[:, 2:] * _LIGHT / _LIGHT[2]
        outlines.append(cast[(cast[:, :2] @ _AROUND).argmax(axis=0)])
    corners, depth = camera.project(np.array(outlines), size)
    mask = Image.new("L", size)
    polygon = ImageDraw.Draw(mask).polygon
    for outline in corners[depth.min(axis=1) > _NEAR_M]:
        polygon(outline.ravel().tolist(), 84)
    return mask.filter(ImageFilter.BoxBlur(size[0] / 200))


@lru_cache(64)
def _backdrop(camera: Camera, style: str, size: tuple[int, int]) -> Image.Image:
    """The plane of the table top, whose texture also holds the floor beyond its edges."""
    focal = camera.focal * size[0]
    rays = camera.axes().T @ np.array([[1, 0, -size[0] / 2], [0, 1, -size[1] / 2], [0, 0, focal]])
    x, y, z = camera.eye
    to_texels = np.array([[1, 0, _ROOM_M / 2 - 0.4], [0, 1, _ROOM_M / 2], [0, 0, _ROOM_M / _TEXELS]])
    homography = to_texels @ np.array([[-z, 0, x], [0, -z, y], [0, 0, 1]]) @ rays
    coefficients = (homography / homography[2, 2]).ravel()[:8].tolist()
    floor = _STYLES[style][3]
    return _texture(style).transform(
        size, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BILINEAR, 1, floor
    )


@cache
def _texture(style: str) -> Image.Image:
    light, dark, pattern, floor = _STYLES[style]
    rng = np.random.default_rng(STYLES.index(style))
    y, x = (np.mgrid[:_TEXELS, :_TEXELS] / _TEXELS - 0.5).astype(np.float32) * _ROOM_M

    def noise(columns: int, rows: int) -> np.ndarray:
        coarse = Image.fromarray(rng.random((rows, columns), np.float32))
        return np.asarray(coarse.resize((_TEXELS, _TEXELS), Image.Resampling.BICUBIC))

    patterns = {
        "planks": lambda: 0.5 * noise(220, 14) + 0.25 * noise(20, 3) + 0.5 * (x % 0.14 < 0.005),
        "holes": lambda: 0.2 * noise(8, 200) + 0.7 * (np.hypot(x % 0.07 - 0.035, y % 0.07 - 0.035) < 0.007),
        "checks": lambda: 0.45 * (x % 0.12 < 0.06) + 0.45 * (y % 0.12 < 0.06),
        "grid": lambda: 0.15 * noise(30, 30) + 0.6 * ((x % 0.1 < 0.006) | (y % 0.1 < 0.006)),
        "veins": lambda: 0.2 * noise(60, 60) + 0.6 * np.abs(np.sin(9 * x + 5 * y + 4 * noise(16, 16))) ** 12,
    }
    tone = Image.fromarray((255 * np.clip(patterns[pattern](), 0, 1)).astype(np.uint8))
    top = Image.composite(Image.new("RGB", tone.size, dark), Image.new("RGB", tone.size, light), tone)
    beyond = np.maximum(np.abs(x) - 0.55, np.abs(y) - 0.56)
    pixels = np.where(beyond[..., None] < 0, np.asarray(top), np.array(floor, np.uint8))
    shade = np.where(beyond < 0, 1.04 - 0.35 * (x**2 + y**2), np.clip(0.55 + 2.5 * beyond, 0, 1))
    return Image.fromarray(np.clip(pixels * shade[..., None], 0, 255).astype(np.uint8)).filter(ImageFilter.BoxBlur(1))
