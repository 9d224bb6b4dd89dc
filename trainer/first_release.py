"""Migrates the weights that the first release stored for BERT, DistilBERT, RoBERTa and XLM-R.

KerasHub built those, so each weight is named by its place in KerasHub's list, and attention's
kernels have an axis for the heads. An optimizer's slots have their weights' names and shapes.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .json_files import read_json
from .weights import Arrays

_MODEL_TYPES = ("bert", "distilbert", "roberta", "xlm-roberta")
_BY_PLACE = re.compile(r"(?P<slot>.*)backbone/(?P<place>\d+)/\w+")
_WEIGHTS_IN_A_BLOCK = 16


def stored_pooling(model: Path) -> str | None:
    """For a job that recorded none. The first release read this one flag."""
    if read_json(model / "config.json").get("model_type") not in _MODEL_TYPES:
        return None
    first_token = read_json(model / "1_Pooling" / "config.json").get("pooling_mode_cls_token")
    return "cls" if first_token else "mean"


def migrated(arrays: Arrays, model: Path) -> Arrays:
    kind = read_json(model / "config.json").get("model_type")
    slots: defaultdict[str, dict[int, NDArray[Any]]] = defaultdict(dict)
    result = {}
    for name, value in arrays.items():
        if kind in _MODEL_TYPES and (old := _BY_PLACE.fullmatch(name)):
            slots[old["slot"]][int(old["place"])] = value
        else:
            result[name] = value
    for slot, by_place in slots.items():
        named = _by_name(
            [by_place[place] for place in sorted(by_place)], has_segments=kind == "bert"
        )
        result |= {f"{slot}backbone/{name}": value for name, value in named.items()}
    return result


def _by_name(values: list[NDArray[Any]], *, has_segments: bool) -> Arrays:
    tables = ["words", "positions", *["segments"] * has_segments]
    first = [
        *(f"{each}/embeddings" for each in tables),
        "embedding_norm/gamma",
        "embedding_norm/beta",
    ]
    named, rest = dict(zip(first, values, strict=False)), values[len(first) :]
    # BERT's last two are a pooler that was never used.
    for number in range(len(rest) // _WEIGHTS_IN_A_BLOCK):
        block = rest[number * _WEIGHTS_IN_A_BLOCK :][:_WEIGHTS_IN_A_BLOCK]
        width = len(block[0])
        own = {
            "query_key_value/kernel": np.hstack([each.reshape(width, -1) for each in block[0:6:2]]),
            "query_key_value/bias": np.hstack([each.ravel() for each in block[1:6:2]]),
            "attention_output/kernel": block[6].reshape(-1, width),
        }
        others = (
            "attention_output/bias",
            *(
                f"{norm}_norm/{x}"
                for norm in ("attention", "feed_forward")
                for x in ("gamma", "beta")
            ),
            *(f"{dense}/{x}" for dense in ("expand", "contract") for x in ("kernel", "bias")),
        )
        own |= dict(zip(others, block[7:], strict=True))
        named |= {f"blocks/{number}/{name}": value for name, value in own.items()}
    return named
