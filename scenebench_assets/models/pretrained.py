"""Loading a Hugging Face model whole, without running any code of its own."""

import functools
from pathlib import Path
from typing import Any

from scenebench_assets.core.digests import stamps
from scenebench_assets.core.errors import InputError, ServiceError
from scenebench_assets.core.paths import expand


def state_of(name: str) -> tuple[str, ...]:
    """Changes whenever a file in a model's folder does. Empty for a Hugging Face name."""
    files = expand(Path(name)) if Path(name).is_dir() else []
    return (*map(str, files), *stamps(files))


def load_error(name: str, role: str, error: Exception) -> InputError:
    """What is not in a folder has to be downloaded, which may work another time."""
    kind = InputError if Path(name).is_dir() else ServiceError
    return kind(f"{role} cannot be loaded: {str(error).splitlines()[0]}")


def load_model(auto_class: str, name: str, role: str) -> Any:
    """Kept until its files change, on the GPU if there is one. `role` names it in errors: "the scene encoder"."""
    return _load(auto_class, name, role, state_of(name))


@functools.lru_cache(2)
def _load(auto_class: str, name: str, role: str, _state: tuple[str, ...]) -> Any:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    try:
        model, report = getattr(transformers, auto_class).from_pretrained(
            name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        raise load_error(name, role, error) from error
    # Nothing here uses a pooler, which the first DINO lacks. Any other weight left random would score plausibly.
    if any("pooler" not in key for key in report["missing_keys"]):
        raise InputError(f"{role} lacks some of its weights")
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
