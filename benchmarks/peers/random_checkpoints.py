"""Small classifiers with random weights, as transformers saves them.

python random_checkpoints.py FOLDER WORDPIECE_MODEL UNIGRAM_MODEL CONVNEXT_PROCESSOR_MODEL
"""

import shutil
import sys
from pathlib import Path

import torch
import transformers as hf

SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "num_labels": 3,
}
DEBERTA_V3 = {
    "relative_attention": True,
    "share_att_key": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_buckets": 16,
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
    "pooler_hidden_size": 32,
}


def save(folder, config, files_from):
    for_text = not isinstance(config, hf.ConvNextConfig | hf.Dinov2Config)
    kind = hf.AutoModelForSequenceClassification if for_text else hf.AutoModelForImageClassification
    model = kind.from_config(config)
    with torch.no_grad():
        for weight in model.parameters():  # So that every bias, norm and scale matters.
            weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    if for_text:
        hf.AutoTokenizer.from_pretrained(files_from).save_pretrained(folder)
    else:
        shutil.copy(files_from / "preprocessor_config.json", folder)


if __name__ == "__main__":
    out, wordpiece, unigram, processor = map(Path, sys.argv[1:])
    torch.manual_seed(0)
    modern = {"local_attention": 8, "pad_token_id": 0, "classifier_pooling": "mean"}
    configs = {
        "DeBERTa-v3": (hf.DebertaV2Config(vocab_size=250_002, **SMALL, **DEBERTA_V3), unigram),
        "ELECTRA": (hf.ElectraConfig(embedding_size=16, **SMALL), wordpiece),
        "BERT": (hf.BertConfig(**SMALL), wordpiece),
        "XLM-R": (hf.XLMRobertaConfig(vocab_size=250_002, type_vocab_size=1, **SMALL), unigram),
        "ModernBERT": (hf.ModernBertConfig(**SMALL, **modern), wordpiece),
        "ALBERT": (hf.AlbertConfig(vocab_size=30_522, embedding_size=16, **SMALL), wordpiece),
        "ConvNeXt": (
            hf.ConvNextConfig(hidden_sizes=[16, 32, 48, 64], depths=[1, 1, 2, 1]),
            processor,
        ),
        "DINOv2": (hf.Dinov2Config(**SMALL), processor),
    }
    for name, (config, files_from) in configs.items():
        save(out / name, config, files_from)
