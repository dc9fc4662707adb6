"""Small clean datasets, and ways to damage them."""

import json

import numpy as np
import pyarrow.parquet as pq

from scenebench_assets.audit import audit_data, schemas
from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.core.compute import ComputeSettings
from scenebench_assets.core.schema import validated
from scenebench_assets.core.work import WorkContext
from scenebench_assets.demo.lerobot import EE16_NAMES, Recording, write_lerobot, write_records

FPS, LENGTH, HORIZON = 10, 20, 8
HEAD, WRIST = "observation.images.head", "observation.images.wrist"
STATE = "observation.state"


def picture(episode, frame):
    """Its left half shows the frame's number and its right half the episode's."""
    pixels = np.full((16, 32, 3), 20 + 10 * frame, np.uint8)
    pixels[:, 16:] = 20 + 40 * episode
    return pixels


def shown(pixels):
    return round((int(pixels[8, 24, 1]) - 20) / 40), round((int(pixels[8, 8, 1]) - 20) / 10)


def recordings(n=4):
    made = []
    for episode in range(n):
        state = 1 + episode + np.outer(np.arange(LENGTH), np.linspace(0.01, 0.05, 16)).astype(np.float32)
        for place in (slice(3, 7), slice(11, 15)):
            state[:, place] /= np.linalg.norm(state[:, place], axis=1, keepdims=True)
        action = state.copy()
        action[:, [0, 1, 2, 7, 8, 9, 10, 15]] += 0.002
        frames = {camera: [picture(episode, frame) for frame in range(LENGTH)] for camera in (WRIST, HEAD)}
        made.append(Recording(f"stack block {episode}", {STATE: state, "action": action}, frames))
    return made


def write_source(root, version="v3.0", episodes=None, fps=FPS, **options):
    options = {"names": dict.fromkeys((STATE, "action"), EE16_NAMES), "episodes_a_file": 2} | options
    write_lerobot(root / "set", version, episodes or recordings(), fps, **options)
    return root / "set"


def settings_of(root, **given):
    return AuditSettings.model_validate({"sources": {"set": "set"}, "horizon": HORIZON} | given, context={"root": root})


def audit(root, **given):
    work = WorkContext(root / "cache", ComputeSettings(workers=1))
    return audit_data(settings_of(root, **given), root / "pictures", root, work)


def findings(root, **given):
    tables = audit(root, **given)
    validated(schemas.AuditSources, tables["audit_sources"].frame)
    frame = validated(schemas.AuditFindings, tables["audit_findings"].frame)
    assert str(root) not in frame.to_csv()
    return frame


def kinds(frame):
    """Each check with the episode that it names, or None for a whole source."""
    episodes = frame["episode_index"].astype(object).where(frame["episode_index"].notna(), None)
    return set(zip(frame["check"], episodes, strict=True))


def edit_info(folder, **changes):
    path = folder / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def declare(folder, name, **feature):
    features = json.loads((folder / "meta/info.json").read_text())["features"]
    edit_info(folder, features=features | {name: features.get(name, {}) | feature})


def edit_episodes(folder, changes):
    """`changes` has new fields by episode, in a v3.0 dataset."""
    path = folder / "meta/episodes/chunk-000/file-000.parquet"
    write_records(path, [row | changes.get(row["episode_index"], {}) for row in pq.read_table(path).to_pylist()])


def cut(path, keep=0.9):
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * keep)])
