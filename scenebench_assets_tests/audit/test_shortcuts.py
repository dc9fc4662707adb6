import itertools

import numpy as np
import pandas as pd
import pytest

from scenebench_assets.audit.screening.settings import ScreeningSettings
from scenebench_assets.audit.shortcuts import scenes
from scenebench_assets.audit.shortcuts.pairs import candidates, most_similar
from scenebench_assets.audit.shortcuts.texts import L1Texts, count_l1_texts
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.schema import validated
from scenebench_assets.core.work import WorkContext
from scenebench_assets.models.dino import embed
from scenebench_assets_tests.audit.screening_inputs import failed, sample_of, windows_of

TEXTS = ["pick the cup", "Pick the pan", "pick the lid", "push the cup"]


def test_l1_texts_are_counted():
    rows = [("a", "lift")] * 5 + [("a", "push")] * 3 + [("b", "push")] * 2 + [("b", "turn")] * 4 + [("b", None)]
    windows = pd.DataFrame(rows, columns=["source", "l1"])
    built = count_l1_texts(windows)
    assert built.facts == {"n_distinct": 3, "n_frequent": 2, "n_one_source": 1, "n_without_text": 1}
    assert validated(L1Texts, built.frame)["sources"].tolist() == [["a"], ["a", "b"], ["b"]]
    assert validated(L1Texts, count_l1_texts(windows[-1:]).frame).empty


@pytest.mark.parametrize(
    ("texts", "verbs"),
    [
        (["Left arm: pick the cup", "PICK the pan."], ["pick", "pick"]),
        (["左手拿起杯子", "拿起盘子"], ["拿", "拿"]),
        (["Pick the cup.", "pick  the cup"], []),
        (["pick the cup", "push the cup"], []),
        ([None, " | "], []),
    ],
)
def test_a_pair_shares_its_verb_and_differs_in_more_than_spelling(texts, verbs):
    assert candidates(sample_of({"a": 2}).assign(l1=texts))["verb"].tolist() == verbs


def test_the_search_finds_what_trying_every_pair_does():
    random = np.random.default_rng(0)
    texts = random.choice([*TEXTS, "push the pan"], 1200)
    windows = candidates(sample_of({"a": 1140, "b": 60}).assign(l1=texts, episode_index=random.integers(0, 5, 1200)))
    vectors = random.normal(size=(1200, 8))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    allowed = [
        (a, b)
        for (a, one), (b, other) in itertools.combinations(enumerate(windows.itertuples()), 2)
        if (one.source, one.verb) == (other.source, other.verb)
        and one.episode_index != other.episode_index
        and one.l1 != other.l1
    ]
    best = most_similar(windows, vectors, 30)
    similarity = np.round(vectors @ vectors.T, 5)
    assert list(zip(best.a, best.b, strict=True)) == sorted(allowed, key=lambda pair: -similarity[pair])[:30]


def picture(episode, _):
    """Episodes 0, 2 and 3 show a red square, and episode 1 shows stripes."""
    frame = np.full((64, 64, 3), 200, np.uint8)
    if episode == 1:
        frame[::8] = frame[1::8] = (0, 0, 255)
    else:
        frame[16 + episode : 40, 16:40] = (255, 0, 0)
    return frame


@pytest.fixture
def search(tmp_path):
    windows = windows_of(sample_of({"kitchen": 4}), tmp_path, TEXTS, picture)

    def run(given=windows, **settings):
        settings = ScreeningSettings(scene_px=112, **settings)
        built = scenes.find_scene_pairs(
            given, settings, tmp_path, WorkContext(tmp_path / "cache"), tmp_path / "pictures"
        )
        return validated(scenes.ScenePairs, built.frame), built

    run.windows = windows
    return run


@pytest.fixture
def embedded(monkeypatch):
    """Stands raw pixels in for DINO, and lists the frames that it was given."""
    seen = []

    def by_pixels(name, frames, side_px):
        seen.extend(frames)
        pixels = np.reshape(frames, (len(frames), -1)).astype(np.float32)
        return pixels / np.linalg.norm(pixels, axis=1, keepdims=True)

    monkeypatch.setattr(scenes, "embed", by_pixels)
    return seen


def test_only_possible_members_are_embedded_and_only_once(search, embedded, tmp_path):
    table, built = search()
    assert table.iloc[0][["rank", "window_id_a", "window_id_b", "verb"]].tolist() == [1, "w00000", "w00002", "pick"]
    assert len(table) == len(embedded) == 3 and not failed(built)
    assert {tmp_path / image for image in [*table["image_a"], *table["image_b"]]} == set(built.files)
    pd.testing.assert_frame_equal(search()[0], table)
    (tmp_path / "kitchen_1.mp4").touch()
    search()
    assert len(embedded) == 4


def test_windows_without_usable_video_are_left_out_and_reported(search, embedded, tmp_path):
    (tmp_path / "kitchen_1.mp4").write_bytes(b"")
    table, built = search()
    assert len(table) == 1 and failed(built) == ["scenes_compared"]
    assert search(search.windows.assign(video=None))[0].empty
    assert search(search.windows[:0])[0].empty


@pytest.mark.slow
def test_dino_puts_the_look_alikes_first(search):
    table, _ = search()
    assert table.iloc[0][["window_id_a", "window_id_b"]].tolist() == ["w00000", "w00002"]
    assert table["similarity"][0] > table["similarity"][1] + 0.2


@pytest.mark.slow
def test_an_encoder_that_cannot_be_loaded_is_a_warning(search, tmp_path):
    (tmp_path / "empty").mkdir()
    table, built = search(scene_encoder="empty")
    assert table.empty and failed(built) == ["scenes_compared"] and not built.reusable


@pytest.mark.slow
def test_new_encoder_weights_are_used_in_the_same_process(search, tmp_path):
    import torch
    import transformers

    config = transformers.ViTConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
    similarities = []
    for seed, folder in [(0, "encoder"), (1, "encoder"), (0, "encoder")]:
        torch.manual_seed(seed)
        transformers.ViTModel(config).save_pretrained(tmp_path / folder)
        similarities.append(search(scene_encoder=folder)[0]["similarity"].tolist())
    assert similarities[0] == similarities[2] != similarities[1]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["ViT", "Dinov2WithRegisters", "DINOv3ViT", "Bert"])
def test_every_dino_family_loads_and_a_text_model_is_refused(family, tmp_path):
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    getattr(transformers, f"{family}Model")(getattr(transformers, f"{family}Config")(**sizes)).save_pretrained(tmp_path)
    if family == "Bert":
        with pytest.raises(InputError, match="not a DINO"):
            embed(str(tmp_path), [picture(0, 0)], 112)
    else:
        assert np.linalg.norm(embed(str(tmp_path), [picture(0, 0)], 112), axis=1) == pytest.approx([1])
