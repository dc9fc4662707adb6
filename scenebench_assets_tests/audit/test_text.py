import hashlib

import pandas as pd
import pytest
import safetensors.torch
import torch

from scenebench_assets.audit.rendering import render, target_template
from scenebench_assets.audit.settings import MASK_MODES, TextSettings
from scenebench_assets.audit.text_checks import check_text
from scenebench_assets.core.work import WorkContext
from scenebench_assets.models.text_encoder import count_tokens, encode
from scenebench_assets_tests.audit.datasets import cut

T5 = "google-t5/t5-small"
GOALS = ["pick up the red cup", "pick up the blue cup", "open the drawer", "wipe the table"]
SUFFIXES = [".pt", ".safetensors"]


def check(root, levels=None, **given):
    levels = levels or [{"l1": goal, "l2": goal, "l3": goal} for goal in GOALS]
    windows = pd.DataFrame(levels).assign(source="set", episode_index=0, is_rebuilt=True)
    windows["window_id"] = [f"w{at:05d}" for at in range(len(windows))]
    given = {"renderings": {"goal": "{l3}"}, "max_tokens": 16} | given
    found, facts = check_text(
        windows, TextSettings.model_validate(given, context={"root": root}), root, WorkContext(root / "c")
    )
    return [(row["check"], row.get("window_id")) for row in found], facts


def save(root, text, suffix, tensors):
    path = root / f"{hashlib.sha256(text.encode()).hexdigest()}{suffix}"
    (torch.save if suffix == ".pt" else safetensors.torch.save_file)(tensors, path)
    return path


def sound(n_tokens=6):
    return {"context": torch.ones(16, 8).bfloat16(), "mask": torch.arange(16) < n_tokens}


def holding(value):
    context = sound()["context"]
    context[15, 7] = value
    return {"context": context}


FAULTS = [
    ("cache_non_finite", holding(float("nan"))),
    ("cache_non_finite", holding(float("-inf"))),
    ("cache_dtype", {"context": torch.ones(16, 8).half()}),
    ("cache_shape", {"context": torch.ones(16, 4).bfloat16()}),
    ("cache_shape", {"context": torch.ones(15, 8).bfloat16()}),
    ("cache_mask", {"mask": torch.arange(15) < 6}),
    ("cache_mask", {"mask": torch.arange(16) % 4 == 0}),
    ("cache_mask", {"mask": torch.zeros(16).bool()}),
    ("cache_mask_full", {"mask": torch.ones(16).bool()}),
    ("cache_unreadable", cut),
    ("cache_missing", lambda path: path.unlink()),
]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("name", "change"), FAULTS, ids=[name for name, _ in FAULTS])
def test_a_fault_in_a_cache(tmp_path, suffix, name, change):
    paths = [save(tmp_path, goal, suffix, sound()) for goal in GOALS]
    assert check(tmp_path, cache="{sha256}" + suffix)[0] == []
    change(paths[1]) if callable(change) else save(tmp_path, GOALS[1], suffix, sound() | change)
    found, facts = check(tmp_path, cache="{sha256}" + suffix)
    assert found == [(name, "w00001")]
    assert (facts["n_caches"], facts["n_caches_faulty"]) == (4, 1)


def test_bare_tensors_may_be_unpadded_and_a_saved_slice_is_noticed(tmp_path):
    for rows, goal in enumerate(GOALS, 3):
        save(tmp_path, goal, ".pt", torch.ones(1, rows, 8).bfloat16())
    save(tmp_path, GOALS[2], ".pt", torch.ones(5, 16, 8).bfloat16()[1])
    assert check(tmp_path, cache="{sha256}.pt")[0] == [("cache_bytes", "w00002")]


def test_scan_all_reaches_caches_that_no_sampled_window_uses(tmp_path):
    for goal in GOALS:
        save(tmp_path, goal, ".pt", sound())
    save(tmp_path, "unsampled", ".pt", sound() | holding(float("inf")))
    assert check(tmp_path, cache="{sha256}.pt")[0] == []
    assert check(tmp_path, cache="{sha256}.pt", scan="all")[0] == [("cache_non_finite", None)]


def test_the_seven_modes_split_the_levels_between_encoder_and_decoder():
    levels = {"l1": "a {l2}", "l2": "b", "l3": "c"}
    assert len(set(MASK_MODES.values())) == 7
    assert render(MASK_MODES["l1_l3"], levels) == "[High]: c, [Low]: a {l2}"
    assert render(target_template(MASK_MODES["l1_l3"]), levels) == "[Mid]: b"
    assert render(target_template(MASK_MODES["l1_l2_l3"]), levels) is None
    assert render("{l1}", {"l1": float("nan")}) is None


@pytest.mark.slow
def test_token_lengths_in_every_mode(tmp_path):
    levels = [{"l1": "lift", "l2": "cup " * 30, "l3": "tidy"}, {"l1": "lift", "l2": "get", "l3": "tidy"}]
    given = {"renderings": MASK_MODES, "tokenizer": T5, "max_tokens": 30}
    # L2 is shown in four modes, and is in the target of the other three.
    assert check(tmp_path, levels, **given)[0] == [("encoder_tokens", "w00000")] * 4
    found, _ = check(tmp_path, levels, **given | {"max_tokens": 128, "max_target_tokens": 30})
    assert found == [("decoder_tokens", "w00000")] * 3


@pytest.mark.slow
def test_masks_and_vectors_against_the_real_encoder(tmp_path):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    model = transformers.T5EncoderModel.from_pretrained(T5, dtype=torch.bfloat16)

    @torch.inference_mode()
    def encoded(text):
        tokens = tokenizer(text, padding="max_length", max_length=16, return_tensors="pt")
        return {"context": model(**tokens).last_hidden_state[0].clone(), "mask": tokens["attention_mask"][0].bool()}

    for goal in GOALS:
        save(tmp_path, goal, ".pt", encoded(goal))
    given = {"cache": "{sha256}.pt", "encoder": T5}
    found, facts = check(tmp_path, **given)
    assert (found, facts["n_reencoded"]) == ([], 4)
    save(tmp_path, GOALS[1], ".pt", encoded(GOALS[0]))
    save(tmp_path, GOALS[2], ".pt", encoded(GOALS[2]) | {"mask": torch.arange(16) < 3})
    assert check(tmp_path, **given)[0] == [("cache_stale", "w00001"), ("cache_mask", "w00002")]


@pytest.mark.slow
def test_a_new_encoder_and_tokenizer_in_one_folder_are_used_in_the_same_process(tmp_path):
    import transformers

    folder, tokenizer = str(tmp_path / "encoder"), transformers.AutoTokenizer.from_pretrained(T5)
    config = transformers.T5Config(d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    vectors, counts = [], []
    for seed in (0, 1):
        torch.manual_seed(seed)
        transformers.T5EncoderModel(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        vectors.append(encode(folder, folder, GOALS[0], 16).tolist())
        counts += count_tokens(folder, ["xqzzy"])
        tokenizer.add_tokens(["xqzzy"])
    assert vectors[0] != vectors[1] and counts[0] > counts[1] == 2
