"""Writes `hub_references.json`: small checkpoints' shapes, and what transformers computes on them.

Run `python -m tests.support.hub_references` with `benchmarks/peers/requirements.txt` installed.
The weights are seeded by their names, so the file need not hold them.
"""

import json
from pathlib import Path

import numpy as np

FILE = Path(__file__).with_suffix(".json")
VOCABULARY_SIZE = 400
IDS = [[*range(7, 47)], [*range(90, 99)]]
"""Two texts, the first long enough to reach the far buckets of relative positions."""
TARGET = [11, 250, 33, 18]
IMAGE_SIZE = 32

_BLOCKS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_TEXT = _BLOCKS | {"intermediate_size": 24, "vocab_size": VOCABULARY_SIZE}
_TEXT |= {"max_position_embeddings": 66}
_T5 = {"vocab_size": VOCABULARY_SIZE, "d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 2}
_T5 |= {"num_heads": 2, "decoder_start_token_id": 0, "relative_attention_max_distance": 24}
_DEBERTA_V3 = {"relative_attention": True, "share_att_key": True, "pos_att_type": ["p2c", "c2p"]}
_DEBERTA_V3 |= {"position_buckets": 8, "position_biased_input": False, "norm_rel_ebd": "layer_norm"}
_MODERN = {"local_attention": 8, "pad_token_id": 0, "classifier_pooling": "mean"}
_DECODER = _TEXT | {"num_key_value_heads": 1, "rms_norm_eps": 1e-2}
_LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "low_freq_factor": 1.0}
_LLAMA3_ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
CAUSAL = ("llama", "llama3", "qwen2", "qwen3")
_STAGES = {"hidden_sizes": [64, 16, 16, 16], "depths": [1, 1, 1, 1]}
CONFIGS = {
    "bert": _TEXT,
    "distilbert": _TEXT | {"hidden_dim": 24},
    "roberta": _TEXT | {"type_vocab_size": 1},
    "xlm_roberta": _TEXT | {"type_vocab_size": 1, "model_type": "xlm-roberta"},
    "mpnet": _TEXT,
    "electra": _TEXT | {"embedding_size": 8},
    "deberta": _TEXT | _DEBERTA_V3 | {"model_type": "deberta-v2", "pooler_hidden_size": 16},
    "modernbert": _TEXT | _MODERN,
    "t5": _T5,
    "flan": _T5 | {"model_type": "t5", "feed_forward_proj": "gated-gelu"},
    "llama": _DECODER | {"tie_word_embeddings": True},
    "llama3": _DECODER | {"model_type": "llama", "rope_parameters": _LLAMA3_ROPE},
    "qwen2": _DECODER | {"tie_word_embeddings": True},
    "qwen3": _DECODER | {"head_dim": 12},
    "resnet": _STAGES | {"layer_type": "basic"},
    "convnext": _STAGES,
    "dinov2": _BLOCKS | {"image_size": 72, "patch_size": 8},
    "vit": _BLOCKS | {"intermediate_size": 24, "image_size": IMAGE_SIZE, "layer_norm_eps": 1e-2},
}


def seeded(name, shape):
    values = np.random.default_rng([*name.encode()]).normal(size=shape)
    if name.endswith("running_var") or ("norm" in name.lower() and name.endswith("weight")):
        return np.float32(1 + 0.1 * values)
    return np.float32(values * (np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1))


def pixels():
    """From 0 to 1. Every processor here takes 0.5 off, and doubles that."""
    return np.random.default_rng(0).random((2, IMAGE_SIZE, IMAGE_SIZE, 3), np.float32)


def _reference(name, config, folder):
    import torch
    import transformers as hf
    from safetensors.numpy import load_file, save_file

    config = hf.AutoConfig.for_model(**{"model_type": name, "num_labels": 3} | config)
    kind = {
        **dict.fromkeys(("t5", "flan"), hf.AutoModelForSeq2SeqLM),
        **dict.fromkeys(
            ("resnet", "convnext", "vit", "dinov2"), hf.AutoModelForImageClassification
        ),
        **dict.fromkeys(CAUSAL, hf.AutoModelForCausalLM),
    }.get(name, hf.AutoModelForSequenceClassification)
    kind.from_config(config).save_pretrained(folder)
    saved = json.loads((folder / "config.json").read_text())
    shapes = {key: each.shape for key, each in load_file(folder / "model.safetensors").items()}
    if name == "flan":  # As the published ones have it.
        shapes["lm_head.weight"] = shapes["shared.weight"]
        saved = {key: each for key, each in saved.items() if key != "scale_decoder_outputs"}
        saved["tie_word_embeddings"] = False
        (folder / "config.json").write_text(json.dumps(saved))
    weights = {key: seeded(key, shape) for key, shape in shapes.items() if shape}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    model, target = kind.from_pretrained(folder), torch.tensor([TARGET])

    def outputs(ids):
        if name in CAUSAL:
            return model(torch.tensor([ids + TARGET])).logits[0, -2, :8]
        if name in ("t5", "flan"):
            return model(torch.tensor([ids]), labels=target).logits[0, -1, :8]
        return model(torch.tensor([ids])).logits[0]

    with torch.no_grad():
        if kind is hf.AutoModelForImageClassification:
            logits = model(torch.tensor(pixels() * 2 - 1).permute(0, 3, 1, 2)).logits
        else:
            logits = torch.stack([*map(outputs, IDS)])
    shapes = {key: shape for key, shape in shapes.items() if shape}
    return {"config": saved, "shapes": shapes, "logits": logits.double().numpy().round(7).tolist()}


if __name__ == "__main__":
    from tempfile import TemporaryDirectory

    lines = []
    for name, config in CONFIGS.items():
        with TemporaryDirectory() as folder:
            lines.append(f'"{name}": {json.dumps(_reference(name, config, Path(folder)))}')
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
