"""A window's text as the encoder is shown it, and as the decoder must produce it."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from scenebench_assets.audit.settings import LEVELS, tagged

_PLACEHOLDER = re.compile(r"\{(l[123])\}")


def render(template: str, levels: Mapping[str, Any]) -> str | None:
    """None where a level that the template shows has no text, as in a gap between spans."""
    if all(isinstance(levels[name], str) for name in _PLACEHOLDER.findall(template)):
        return _PLACEHOLDER.sub(lambda match: levels[match[1]], template) or None
    return None


def target_template(template: str) -> str:
    """The levels that a template hides."""
    return tagged(tuple(level for level in LEVELS if f"{{{level}}}" not in template))


def text_sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
