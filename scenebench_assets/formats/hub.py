"""Datasets on the Hugging Face Hub, each downloaded once at one commit."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

from filelock import FileLock

from scenebench_assets.core.errors import InputError, ServiceError
from scenebench_assets.core.files import write

PREFIX = "hf://"
_ADDRESS = re.compile(r"hf://datasets/(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[^/@\s]+))?/?", re.ASCII)
_RECORD, _COMPLETE = ".scenebench-revision", ".scenebench-complete"


class HubAddress(NamedTuple):
    repo: str
    revision: str
    """A branch, a tag or a commit."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _ADDRESS.fullmatch(text)):
            raise ValueError(
                f"`{text}` is not of the form hf://datasets/owner/name or hf://datasets/owner/name@revision"
            )
        return cls(match["repo"], unquote(match["revision"] or "main"))

    def __str__(self) -> str:
        return f"hf://datasets/{self.repo}@{self.revision}"


def download(address: HubAddress, folder: Path, say: Callable[[str], None] = lambda message: None) -> str:
    """The commit that `folder` now holds. The first call fixes it, and once it is whole the Hub is not asked again."""
    if not (folder / _COMPLETE).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if not (folder / _COMPLETE).exists():
                _download(address, folder, say)
    return _recorded_commit(address, folder)


def _download(address: HubAddress, folder: Path, say: Callable[[str], None]) -> None:
    from huggingface_hub import HfApi, errors, snapshot_download

    if not (folder / _RECORD).exists() and folder.exists() and any(folder.iterdir()):
        raise InputError(f"{address} would be downloaded into this folder, which holds other files", folder)
    try:
        if is_begun := (folder / _RECORD).exists():
            commit = _recorded_commit(address, folder)
        else:
            commit = str(HfApi().dataset_info(address.repo, revision=address.revision).sha)
        # Asked first, since `snapshot_download` makes do with a folder that is not whole when the Hub is down.
        listed = HfApi().list_repo_tree(address.repo, recursive=True, revision=commit, repo_type="dataset")
        sizes = {entry.path: entry.size for entry in listed if hasattr(entry, "size")}
        if "meta/info.json" not in sizes:
            raise InputError(f"{address} is not a LeRobot dataset: it has no meta/info.json")
        if not is_begun:
            write(folder / _RECORD, f"{commit} {address}\n")
        say(f"Downloading {address}, commit {commit}: {len(sizes):,} files, {sum(sizes.values()) / 1e9:.1f} GB")
        snapshot_download(address.repo, repo_type="dataset", revision=commit, local_dir=folder)
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{address}: the dataset has no such branch, tag or commit") from error
    except errors.RepositoryNotFoundError as error:
        raise ServiceError(
            f"{address} does not exist, or is private or gated. For those, run `hf auth login`"
        ) from error
    except InputError:
        raise
    # The client's errors have no common base, and those of its HTTP library differ between releases.
    except Exception as error:
        raise ServiceError(f"{address} could not be downloaded. The next run goes on from here: {error}") from error
    if missing := [name for name in sizes if not (folder / name).is_file()]:
        raise ServiceError(f"{address} could not be downloaded whole: {missing[0]} is missing")
    write(folder / _COMPLETE, "")


def _recorded_commit(address: HubAddress, folder: Path) -> str:
    commit, _, of = (folder / _RECORD).read_text(encoding="utf-8").strip().partition(" ")
    if (address.revision != commit and of != str(address)) or not of.startswith(f"hf://datasets/{address.repo}@"):
        raise InputError(f"this folder holds {of}, and not {address}. Name another, or delete it", folder)
    return commit
