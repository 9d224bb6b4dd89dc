"""KerasHub presets, and the Hugging Face and timm checkpoints that KerasHub converts."""

from pathlib import Path

import keras_hub
from keras_hub.src.utils.preset_utils import get_preset_loader, list_subclasses

from ..json_files import read_json
from .backbone import is_keras_preset
from .checkpoint import unsupported
from .language import llama
from .language.preset import PresetLanguage
from .model import Model, ModelRequest
from .text.preset import ConvertedText, PresetText
from .vision.preset import PresetImage


def recognises(folder: Path) -> bool:
    return (folder / "config.json").is_file()


def load(request: ModelRequest) -> Model:
    folder = request.folder
    config = read_json(folder / "config.json")
    try:
        backbone_class = get_preset_loader(str(folder)).check_backbone_class()
    except ValueError as error:
        raise unsupported(config) from error
    for preprocessor in list_subclasses(keras_hub.models.TextClassifierPreprocessor):
        if preprocessor.backbone_cls is backbone_class:
            describes_tokens = (folder / "tokenizer.json").is_file() and not is_keras_preset(config)
            return ConvertedText(request) if describes_tokens else PresetText(request, preprocessor)
    for task in list_subclasses(keras_hub.models.CausalLM):
        if task.backbone_cls is backbone_class:
            is_llama = config.get("model_type") in llama.MODEL_TYPES
            return (llama.Llama if is_llama else PresetLanguage)(request, config, task)
    tokenizers = list_subclasses(keras_hub.tokenizers.Tokenizer)
    if any(tokenizer.backbone_cls is backbone_class for tokenizer in tokenizers):
        raise unsupported(config)
    return PresetImage(request, config, backbone_class)
