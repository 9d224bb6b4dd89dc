"""What transformers, sentence-transformers and timm make of some texts or images.

python transformers_reference.py KIND FOLDER INPUTS.json OUTPUTS.npz
"""

import itertools
import json
import sys
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from PIL import Image

LIMIT = 128


def encoder(folder, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer(texts, padding=True, truncation=True, max_length=LIMIT, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    real = batch["attention_mask"].bool()
    found = {"ids": batch["input_ids"][real], "tokens": model(**batch).last_hidden_state[real]}
    if (folder / "modules.json").is_file():
        from sentence_transformers import SentenceTransformer

        found["vectors"] = SentenceTransformer(str(folder)).encode(texts, normalize_embeddings=True)
    if model.config.architectures[0].endswith("ForSequenceClassification"):
        classifier = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
        found["logits"] = classifier(**batch).logits
    return found


def writer(folder, texts):
    """Each text is the source for the next one."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    # transformers 5 rebuilds this by the tokenizer's class, and so drops SmolLM2's cut at digits.
    published = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    if "Digits" in str(published.pre_tokenizer):
        tokenizer.backend_tokenizer.pre_tokenizer = published.pre_tokenizer
    has_encoder = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(folder, dtype=torch.float32)
    ids, chances = [], []
    for source, text in itertools.pairwise(texts):
        target = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
        if has_encoder:
            prompt, labels = tokenizer.encode(source), torch.tensor([tokenizer.encode(text)])
            logits = model(torch.tensor([prompt]), labels=labels).logits[0, -len(target) :]
        else:
            prompt = tokenizer.encode(f"{source}\n\n###\n\n")
            if tokenizer.chat_template:
                turns = [{"role": "user", "content": source}]
                prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True)[
                    "input_ids"
                ]
            logits = model(torch.tensor([prompt + target[:-1]])).logits[0, -len(target) :]
        ids += prompt + target
        chances.append(logits.softmax(-1))
    return {"ids": np.array(ids), "probabilities": torch.cat(chances)}


def images(folder, paths):
    pictures = [Image.open(path).convert("RGB") for path in paths]
    if "pretrained_cfg" in json.loads((folder / "config.json").read_text()):
        import timm

        model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        pixels = torch.stack([*map(prepare, pictures)])
        return {"pixels": pixels, "vectors": model(pixels)}
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    pixels = processor(pictures, return_tensors="pt")["pixel_values"]
    model = transformers.AutoModel.from_pretrained(folder)
    outputs = model(pixels)
    is_vit = model.config.model_type == "vit"  # Its classifier does not use the pooler.
    vectors = outputs.last_hidden_state[:, 0] if is_vit else outputs.pooler_output.flatten(1)
    found = {"pixels": pixels, "vectors": vectors}
    if model.config.architectures[0].endswith("ForImageClassification"):
        classifier = transformers.AutoModelForImageClassification.from_pretrained(folder)
        found["logits"] = classifier(pixels).logits
    return found


if __name__ == "__main__":
    kind, folder, inputs, outputs = sys.argv[1:]
    compute = {"text": encoder, "language": writer, "image": images}[kind]
    with torch.no_grad():
        np.savez(outputs, **compute(Path(folder), json.loads(Path(inputs).read_text())))
