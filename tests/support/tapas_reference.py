"""Writes `tapas_reference.json`: what transformers' TAPAS makes of a table, on seeded weights.

Run `python -m tests.support.tapas_reference` with `benchmarks/peers/requirements.txt` installed.
"""

import json
from pathlib import Path

from .hub_references import seeded

FILE = Path(__file__).with_suffix(".json")
GRID = [
    ["player", "goals", "first match"],
    ["ben ray", "3", "May 1, 2001"],
    ["ty", "1,200", "n/a"],
    ["al", "3", "June 2, 1999"],
    ["cy", "7.5", "June 9, 1999"],
]
QUESTION, PREVIOUS = "who has more than 3 goals ?", [(0, 0), (2, 0)]
VOCABULARY = [
    *("[PAD]", "[EMPTY]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ",", ".", "?"),
    *QUESTION.split()[:-1],
    *("player", "first", "match", "ben", "ray", "ty", "al", "cy", "may", "june", "2001", "1999"),
    *("1", "2", "5", "7", "9", "200"),
]
CONFIG = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
CONFIG |= {"intermediate_size": 24, "vocab_size": len(VOCABULARY), "max_position_embeddings": 64}
CONFIG |= {"num_aggregation_labels": 4, "temperature": 0.5, "average_logits_per_cell": True}


def write_tapas(folder, config, shapes):
    import numpy as np
    from safetensors.numpy import save_file

    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "TapasTokenizer"}')
    weights = {key: np.asarray(seeded(key, shape)) for key, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def _reference(folder):
    import pandas as pd
    import torch
    import transformers as hf
    from safetensors.numpy import load_file
    from transformers.models.tapas import modeling_tapas as tapas

    hf.TapasForQuestionAnswering(hf.TapasConfig(**CONFIG)).save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    shapes = {key: each.shape for key, each in load_file(folder / "model.safetensors").items()}
    write_tapas(folder, config, shapes)
    model = hf.TapasForQuestionAnswering.from_pretrained(folder)
    table = pd.DataFrame(GRID[1:], columns=GRID[0], dtype=object)
    # The tokenizer gives each question the answer to the one before.
    both = hf.TapasTokenizer(str(folder / "vocab.txt"))(
        table, [QUESTION] * 2, [PREVIOUS] * 2, [["ben ray", "al"]] * 2, return_tensors="pt"
    )
    inputs = {name: both[name][1:] for name in ("input_ids", "token_type_ids", "attention_mask")}
    types = inputs["token_type_ids"]
    with torch.no_grad():
        found = model(**inputs, output_hidden_states=True)
        cells = tapas.ProductIndexMap(
            tapas.IndexMap(types[..., 2], len(GRID), 1), tapas.IndexMap(types[..., 1], 4, 1)
        )
        columns = tapas.compute_column_logits(
            found.hidden_states[-1],
            model.column_output_weights,
            model.column_output_bias,
            cells,
            tapas.reduce_mean(inputs["attention_mask"].float(), cells)[0],
            allow_empty_column_selection=False,
        )
        # The model's own `logits` hide all but one column.
        own = model.output_weights, model.output_bias
        tokens = tapas.compute_token_logits(found.hidden_states[-1], CONFIG["temperature"], *own)
    outputs = {
        "cells": tapas.gather(tapas.reduce_mean(tokens, cells)[0], cells)[0],
        "columns": columns[0].log_softmax(0)[1:],
        "operations": found.logits_aggregation[0].log_softmax(0),
    }
    recorded = {name: each.double().numpy().round(7).tolist() for name, each in outputs.items()}
    read = {"ids": inputs["input_ids"][0].tolist(), "types": types[0].T.tolist()}
    return {"config": config, "shapes": shapes, **read, **recorded}


if __name__ == "__main__":
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as name:
        FILE.write_text(json.dumps(_reference(Path(name))) + "\n")
