"""Ways to make a predicted clip worse: as an honest model could, and as a fault of its files would."""

from itertools import islice

import numpy as np
from PIL import Image, ImageFilter

from scenebench_assets.world_model.alignment import Opening, evidence, findings
from scenebench_assets_tests.videos import read_frames


def first_frames(path):
    return np.array(list(islice(read_frames(path), 25)))


def found(episodes, first=0):
    """From each episode's real and predicted frames, both from step 0."""
    seen = {
        f"e{number}": evidence(Opening.of(iter(real)), Opening.of(iter(predicted[first:])), first)
        for number, (real, predicted) in enumerate(episodes)
    }
    return {finding.cause: finding.text for finding in findings(seen)}


def causes(episodes, first=0):
    return list(found(episodes, first))


def each(change):
    return lambda clip: [np.asarray(change(Image.fromarray(frame))) for frame in clip]


def retimed(when):
    return lambda clip: [clip[int(np.clip(round(when(step)), 0, len(clip) - 1))] for step in range(len(clip))]


def warped(zoom=1.0, right=0.0):
    def change(image):
        x, y = (side / 2 * (1 - 1 / zoom) for side in image.size)
        matrix = (1 / zoom, 0, x - right / zoom, 0, 1 / zoom, y)
        return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)

    return each(change)


def levels(change):
    return each(lambda image: image.point([round(np.clip(change(level), 0, 255)) for level in range(256)] * 3))


def sluggish(clip):
    frames = [clip[0].astype(np.float32)]
    for frame in clip[1:]:
        frames.append(0.7 * frames[-1] + 0.3 * frame.astype(np.float32))
    return [frame.astype(np.uint8) for frame in frames]


def noisy(clip):
    grain = np.random.default_rng(0).normal(0, 20, (2, *clip[0].shape)).astype(np.int16)
    return [(frame + grain[step % 2]).clip(0, 255).astype(np.uint8) for step, frame in enumerate(clip)]


HONEST = {
    "as it is": lambda clip: clip,
    "blurred by 2 px": each(lambda image: image.filter(ImageFilter.GaussianBlur(2))),
    "blurred by 8 px": each(lambda image: image.filter(ImageFilter.GaussianBlur(8))),
    "noisy": noisy,
    "10% darker": levels(lambda level: 0.9 * level),
    "frozen": retimed(lambda step: 0),
    "at half speed": retimed(lambda step: step / 2),
    "at 80% speed": retimed(lambda step: 0.8 * step),
    "at 130% speed": retimed(lambda step: 1.3 * step),
    "sluggish": sluggish,
}
DAMAGE = {
    **{f"{steps} late": ("time_shift", retimed(lambda step, steps=steps: step - steps)) for steps in (1, 2, 3)},
    **{f"{steps} early": ("time_shift", retimed(lambda step, steps=steps: step + steps)) for steps in (1, 3)},
    **{f"{pixels} px right": ("space_shift", warped(right=pixels)) for pixels in (1, 2, 12)},
    **{f"zoomed to {zoom:.0%}": ("space_shift", warped(zoom)) for zoom in (1.01, 1.02, 1.14, 0.95)},
    "BGR": ("channel_order", lambda clip: [np.ascontiguousarray(frame[..., ::-1]) for frame in clip]),
    "16 to 235": ("colour_range", levels(lambda level: 16 + level * 219 / 255)),
    "stretched": ("colour_range", levels(lambda level: (level - 16) * 255 / 219)),
    "0 to 1 as -1 to 1": ("colour_range", levels(lambda level: (level + 255) / 2)),
}
