"""Image embeddings from a Hugging Face DINO model."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from scenebench_assets.core.errors import InputError

# Every DINO release was trained on images normalized as for ImageNet.
_MEAN, _STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)


@functools.cache
def _load(name: str) -> Any:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    try:
        model, report = transformers.AutoModel.from_pretrained(
            name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        raise InputError(f"the scene encoder cannot be loaded: {str(error).splitlines()[0]}") from error
    # The first DINO has no pooler, which is not used here. Any other weight left random would score plausibly.
    if model.main_input_name != "pixel_values" or any("pooler" not in key for key in report["missing_keys"]):
        raise InputError("the scene encoder is not a DINO image model with all its weights")
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def embed(name: str, frames: Sequence[np.ndarray], side_px: int) -> np.ndarray:
    """Each frame's class token, at unit length. Frames are squeezed square, as a crop would lose the table's edges."""
    import torch

    model = _load(name)
    pixels = np.array([Image.fromarray(frame).resize((side_px, side_px), Image.Resampling.BICUBIC) for frame in frames])
    batch = torch.from_numpy((pixels.astype(np.float32) / 255 - _MEAN) / _STD).permute(0, 3, 1, 2)
    with torch.inference_mode():
        tokens = model(pixel_values=batch.to(model.device), interpolate_pos_encoding=True).last_hidden_state
        return torch.nn.functional.normalize(tokens[:, 0], dim=1).cpu().numpy()
