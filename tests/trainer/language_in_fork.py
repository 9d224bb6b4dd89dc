"""Language models as a textbook runs them: one unpadded example at a time, with no cache."""

from pathlib import Path

import keras_hub
import numpy as np
import tensorflow as tf

from hubtune.trainer.data.examples import Split
from hubtune.trainer.data.targets.prepare import ALTERNATIVE
from hubtune.trainer.models.model import ModelRequest
from hubtune.trainer.models.registry import load_model
from hubtune.trainer.tasks.generation import scores


def _logits(task, source, written):
    """After the start of the target, and after each token of `written`."""
    tokenizer = task.preprocessor.tokenizer
    start, end = tokenizer.start_token_id, tokenizer.end_token_id
    if isinstance(task, keras_hub.models.Seq2SeqLM):
        sides = {"encoder_": [start, *source, end], "decoder_": [end, start, *written]}
    else:
        sides = {"": [start, *source, *_ids(tokenizer, "\n\n###\n\n"), *written]}
    inputs = {f"{side}token_ids": np.array([ids]) for side, ids in sides.items()}
    inputs |= {f"{side}padding_mask": np.ones((1, len(ids)), int) for side, ids in sides.items()}
    return task(inputs)[0, -len(written) - 1 :]


def _ids(tokenizer, text):
    return [int(each) for each in tokenizer([text])[0]]


def compare(folder, examples, task_name, limit):
    """The mean loss over all target tokens and the greedy ids, from KerasHub's task and ours."""
    task = getattr(keras_hub.models, task_name).from_preset(folder)
    tokenizer, split = task.preprocessor.tokenizer, Split(Path(examples) / "validation")
    sources = split.read("input", range(len(split)))
    targets = [each.split(ALTERNATIVE)[0] for each in split.read("target", range(len(split)))]
    losses, greedy = [], []
    for source, target in zip(sources, targets, strict=True):
        ids, wanted = _ids(tokenizer, source.decode()), _ids(tokenizer, target.decode())
        logits = _logits(task, ids, wanted)
        labels = [*wanted, tokenizer.end_token_id]
        losses += list(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits).numpy())
        written = []
        while len(written) < limit and tokenizer.end_token_id not in written:
            written.append(int(np.argmax(_logits(task, ids, written)[-1])))
        greedy.append([each for each in written if each != tokenizer.end_token_id])

    model = load_model(ModelRequest(Path(folder)))
    prompts = model.prompts(tf.constant(sources), 20)
    total, count = model.losses(prompts, model.targets(tf.constant(targets), 20)).numpy().sum(0)
    ours = [[each for each in row if each >= 0] for row in model.generate(prompts, limit).numpy()]
    return {"losses": [np.mean(losses), total / count], "ids": [greedy, ours]}


def rouge_l(cases):
    return [scores.rouge_l(*case) for case in cases]
