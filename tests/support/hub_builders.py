"""Writes the Hugging Face checkpoints of `TinyModels`: `hub_NAME` for each in `hub_references`."""

import functools
import json
from pathlib import Path

from safetensors.numpy import save_file

from . import tiny_tokenizers
from .hub_references import CAUSAL, FILE, IMAGE_SIZE, seeded

REFERENCES = json.loads(FILE.read_text())
CHAT_TEMPLATE = (
    "{{ '<|im_start|>system\nBe good.<|im_end|>\n' }}"
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
_TOKENIZERS = {"deberta": "xlm_roberta", "modernbert": "roberta", "flan": "t5"}
_TOKENIZERS |= dict.fromkeys(CAUSAL, "llama")
_PROCESSORS = {
    "vit": {"image_processor_type": "ViTImageProcessor"},
    "dinov2": {"image_processor_type": "BitImageProcessor"},
    "resnet": {"feature_extractor_type": "ConvNextFeatureExtractor", "resample": 3},
    "convnext": {"image_processor_type": "ConvNextImageProcessor", "crop_pct": 0.8},
}


def write_checkpoint(name, folder, **changes):
    (folder := Path(folder)).mkdir()
    reference = REFERENCES[name]
    (folder / "config.json").write_text(json.dumps(reference["config"] | changes))
    weights = {key: seeded(key, shape) for key, shape in reference["shapes"].items()}
    save_file(weights, folder / "model.safetensors")
    if name in _PROCESSORS:
        processor = _PROCESSORS[name] | {"size": IMAGE_SIZE}
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
        return str(folder)
    make = getattr(tiny_tokenizers, _TOKENIZERS.get(name, name), tiny_tokenizers.bert)
    make().save(str(folder / "tokenizer.json"))
    if name in CAUSAL:
        (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
        (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|end|>"}))
    return str(folder)


def __getattr__(name):
    if not name.startswith("hub_"):
        raise AttributeError(name)
    return functools.partial(write_checkpoint, name.removeprefix("hub_"))
