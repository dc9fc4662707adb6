"""Folders of JPEGs that are named by their content."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from scenebench_assets.core.digests import digest
from scenebench_assets.core.files import write
from scenebench_assets.core.own_files import OwnFiles


def save_jpeg(pixels: np.ndarray, folder: Path) -> tuple[str, bytes]:
    """The file's name and content."""
    picture = io.BytesIO()
    Image.fromarray(pixels).save(picture, "JPEG", quality=80)
    content = picture.getvalue()
    return write(folder / _name_of(content), content).name, content


def keep_only(names: Iterable[str], folder: Path) -> list[Path]:
    """Deletes our other JPEGs, and returns these."""
    files = [folder / name for name in sorted(set(names))]
    OwnFiles(folder, _is_ours).replace({}, strays=set(folder.glob("*.jpg")).difference(files))
    return files


def _name_of(content: bytes) -> str:
    return f"{digest(content)[:20]}.jpg"


def _is_ours(path: Path) -> bool:
    """A name that is the digest of the content records who wrote it. A renamed or edited picture is the user's."""
    return path.name == _name_of(path.read_bytes())
