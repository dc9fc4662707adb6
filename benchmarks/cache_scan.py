"""Checking 1 MiB BF16 text caches in the page cache, against loading each with torch and calling `isfinite`.

A typical audit's 76,000 are hard links to the 2,000 of the small case, so that they fit in memory too.
"""

from functools import partial
from itertools import cycle
from pathlib import Path

from harness import compare, measure, run

FILES, TYPICAL = 2000, 76_000


def write(folder: Path, suffix: str, count: int) -> list[Path]:
    import safetensors.torch
    import torch

    context, paths = torch.randn(128, 4096).bfloat16(), [folder / f"{number}{suffix}" for number in range(count)]
    for number, path in enumerate(paths):
        context[77, 5] = float("nan") if number % 50 == 7 else number
        tensors = {"context": context, "mask": torch.arange(128) < 5 + number % 60}
        (torch.save if suffix == ".pt" else safetensors.torch.save_file)(tensors, path)
    return paths


def ours(paths: list[Path]) -> list[bool]:
    from scenebench_assets.audit import check_caches
    from scenebench_assets.audit.settings import TextSettings

    return [not faults for faults in check_caches(paths, TextSettings())]


def baseline(paths: list[Path]) -> list[bool]:
    import safetensors.torch
    import torch

    load = torch.load if paths[0].suffix == ".pt" else safetensors.torch.load_file
    return [bool(torch.isfinite(load(path)["context"]).all()) for path in paths]


def main(scratch: Path, scale: float) -> None:
    for suffix in (".pt", ".safetensors"):
        paths = write(scratch, suffix, max(50, round(FILES * scale)))
        links = [scratch / f"link{number}{suffix}" for number in range(len(paths) * TYPICAL // FILES)]
        for link, path in zip(links, cycle(paths)):
            link.hardlink_to(path)
        for files, repeat in ((paths, 3), (links, 1)):
            mine, theirs = (measure(partial(scan, files), partial(scan, paths), repeat) for scan in (ours, baseline))
            agree = mine.value == theirs.value and not all(mine.value)
            compare(f"BF16 check of {len(files):,} {suffix} caches", mine, theirs, agree, must=8, goal=20)
        for path in (*paths, *links):
            path.unlink()


if __name__ == "__main__":
    run(main)
