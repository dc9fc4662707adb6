"""Image embeddings from a Hugging Face DINO model."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from scenebench_assets.core.errors import InputError
from scenebench_assets.models.pretrained import load_model

# Every DINO release was trained on images normalized as for ImageNet.
_MEAN, _STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)


def embed(name: str, frames: Sequence[np.ndarray], side_px: int) -> np.ndarray:
    """Each frame's class token, at unit length. Frames are squeezed square, as a crop would lose the table's edges."""
    import torch

    model = load_model("AutoModel", name, "the scene encoder")
    if model.main_input_name != "pixel_values":
        raise InputError("the scene encoder is not a DINO image model")
    pixels = np.array([Image.fromarray(frame).resize((side_px, side_px), Image.Resampling.BICUBIC) for frame in frames])
    batch = torch.from_numpy((pixels.astype(np.float32) / 255 - _MEAN) / _STD).permute(0, 3, 1, 2)
    with torch.inference_mode():
        tokens = model(pixel_values=batch.to(model.device), interpolate_pos_encoding=True).last_hidden_state
        return torch.nn.functional.normalize(tokens[:, 0], dim=1).cpu().numpy()
