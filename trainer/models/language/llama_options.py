"""What KerasHub's converters of Llama, Qwen and Mistral pass over in a checkpoint's config.json."""

from typing import Any

from ..checkpoint import unsupported_option

_FAMILY = ("llama", "mistral", "qwen2", "qwen3")
_LLAMA3_ROPE = {
    "rope_frequency_adjustment_factor": "factor",
    "rope_low_freq_factor": "low_freq_factor",
    "rope_high_freq_factor": "high_freq_factor",
    "rope_pretraining_sequence_length": "original_max_position_embeddings",
}


def backbone_options(config: dict[str, Any]) -> dict[str, Any]:
    """Those to add. It refuses what the backbone would silently compute otherwise."""
    if (kind := config.get("model_type")) not in _FAMILY:
        return {}
    for name in ("attention_bias", "mlp_bias", "use_sliding_window"):
        if config.get(name):
            raise unsupported_option(name)
    if (activation := config.get("hidden_act", "silu")) != "silu":
        raise unsupported_option(f"the activation {activation}")
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    scaling = rope.get("rope_type") or rope.get("type") or "default"
    if (kind, scaling) == ("llama", "llama3"):
        return {option: rope[name] for option, name in _LLAMA3_ROPE.items()}
    if scaling != "default":
        raise unsupported_option(f"{scaling} scaling of the rotary positions")
    return {}
