"""A Hugging Face checkpoint's own files decide what it computes."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from tests.support.hub_builders import REFERENCES, write_checkpoint

FORK = "tests.trainer.checkpoints_in_fork"


@pytest.mark.parametrize("name", REFERENCES)
def test_each_architecture_gives_the_logits_that_transformers_gives(forks, tiny_models, name):
    logits = forks.call(f"{FORK}:logits", getattr(tiny_models, f"hub_{name}"))

    np.testing.assert_allclose(logits, REFERENCES[name]["logits"], atol=2e-5)


def test_sharded_weights_with_the_first_berts_names_load(forks, tmp_path):
    write_checkpoint("bert", folder := tmp_path / "model")
    stored = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    old = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value
        for name, value in stored.items()
    }
    shards = {name: f"model-{number % 2}-of-2.safetensors" for number, name in enumerate(old)}
    for shard in set(shards.values()):
        save_file({name: old[name] for name in old if shards[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))

    logits = forks.call(f"{FORK}:logits", folder)

    np.testing.assert_allclose(logits, REFERENCES["bert"]["logits"], atol=2e-5)


def test_a_sentence_transformer_is_pooled_as_its_modules_say(forks, tmp_path):
    write_checkpoint("bert", folder := tmp_path / "model")
    kernel = np.random.default_rng(0).normal(0, 0.2, (5, 32)).astype(np.float32)
    files = {
        "sentence_bert_config.json": {"max_seq_length": 20},
        "modules.json": [{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}],
        "1_Pooling/config.json": {"pooling_mode_max_tokens": True, "pooling_mode_cls_token": True},
        "2_Dense/config.json": {"activation_function": "torch.nn.modules.activation.Tanh"},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    save_file({"linear.weight": kernel}, folder / "2_Dense/model.safetensors")

    found = forks.call(f"{FORK}:text_vectors", folder, ["rain", "the soup was very good"])

    assert found["limit"] == 20
    for tokens, pooled in zip(map(np.array, found["tokens"]), found["pooled"], strict=True):
        wanted = np.tanh(kernel @ np.concatenate([tokens[0], tokens.max(axis=0)]))
        np.testing.assert_allclose(pooled, wanted / np.linalg.norm(wanted), atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"hidden_act": "mish"}, "mish"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
    ],
)
def test_an_option_that_is_not_built_is_refused(trainers, tiny_data, tmp_path, changes, named):
    write_checkpoint("bert", tmp_path / "model", **changes)

    error = trainers.validate(tmp_path / "model", tiny_data.texts).error

    assert error.code == "unsupported_architecture"
    assert named in error.message


def test_a_prompt_is_the_chat_templates_and_a_target_keeps_its_indentation(forks, tiny_models):
    folder, code = tiny_models.hub_llama, "    return rain\n\tsnow"
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    start = "<|im_start|>system\nBe good.<|im_end|>\n<|im_start|>user\n"
    end = "<|im_end|>\n<|im_start|>assistant\n"

    whole = forks.call(f"{FORK}:wording", folder, "rain, or snow?", code, 50)
    cut = forks.call(f"{FORK}:wording", folder, "?!" * 200, code, 4)

    assert whole["prompt"] == tokenizer.encode(f"{start}rain, or snow?{end}").ids
    assert whole["target"] == tokenizer.encode(f"{code}<|im_end|>").ids
    assert whole["written"] == code
    assert tokenizer.decode(cut["prompt"], skip_special_tokens=False) == f"{start}?!?!{end}"


def test_a_chat_template_runs_in_a_sandbox(forks, tmp_path):
    write_checkpoint("llama", folder := tmp_path / "model")
    (folder / "chat_template.jinja").write_text("{{ messages.__class__.__mro__ }}")

    assert "is unsafe" in forks.call(f"{FORK}:wording", folder, "a", "b", 9)


def test_t5_writes_the_same_with_its_cache(forks, tiny_models):
    cached, plain = forks.call(f"{FORK}:written_with_and_without_a_cache", tiny_models.hub_flan, 8)

    assert cached == plain
    assert len({*plain[0], *plain[1]}) > 2


TIMM = {"input_size": [3, 160, 160], "crop_pct": 0.95, "mean": [0.5], "std": [0.5]}
CROPS = {"do_center_crop": True, "crop_size": {"height": 224, "width": 224}, "resample": 3}
CONVNEXT = {"feature_extractor_type": "ConvNextFeatureExtractor", "crop_pct": 0.875}


@pytest.mark.parametrize(
    ("described", "wanted"),
    [
        ({"size": 224}, [False, 1, "bilinear", 224]),
        (CROPS | {"size": {"shortest_edge": 256}}, [True, 0.875, "bicubic", 224]),
        (CROPS | {"size": {"height": 256, "width": 256}}, [False, 0.875, "bicubic", 224]),
        (CONVNEXT | {"size": 224}, [True, 0.875, "bilinear", 224]),
        (CONVNEXT | {"size": {"shortest_edge": 384}}, [False, 1, "bilinear", 384]),
        ({"pretrained_cfg": TIMM}, [True, 0.95, "bicubic", 160]),
    ],
)
def test_images_are_resized_as_the_processor_says(forks, tmp_path, described, wanted):
    name = "config.json" if "pretrained_cfg" in described else "preprocessor_config.json"
    (tmp_path / name).write_text(json.dumps(described))

    found = forks.call(f"{FORK}:resizing_of", tmp_path)

    assert [
        found[each] for each in ("keeps_aspect", "crop_share", "interpolation", "size")
    ] == wanted


@pytest.mark.parametrize(
    "case",
    [(150, 90, (66, 40), (17, 4)), (21, 30, (40, 57), (4, 12)), (1, 900, (40, 36000), (4, 17984))],
)
def test_a_centre_crop_has_pillows_pixels(forks, case):
    assert forks.call(f"{FORK}:gap_from_pillow", *case) < 0.1


def test_an_image_keeps_its_dropout_mask_in_a_pass_of_its_own(forks):
    together, alone = forks.call(f"{FORK}:masks_together_and_alone")

    assert together == alone
    assert together[0] != together[1]
