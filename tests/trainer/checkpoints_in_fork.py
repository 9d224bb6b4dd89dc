"""Hugging Face checkpoints, loaded as a job loads them."""

import io
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from hubtune.errors import Refusal
from hubtune.reports import Resizing
from hubtune.trainer.dropout import dropout, keyed_dropout
from hubtune.trainer.images import read_image
from hubtune.trainer.models.model import Capability, ModelRequest, on_two_or_more
from hubtune.trainer.models.registry import load_model
from hubtune.trainer.models.vision.processor import read_processor
from tests.support.hub_references import IDS, TARGET, pixels


def _load(folder, **fields):
    return load_model(ModelRequest(Path(folder), **fields))


def logits(folder):
    """For the inputs of `hub_references`. The texts go together, so the shorter is padded."""
    model, ids = _load(folder), tf.ragged.constant(IDS).to_tensor(-1)
    if Capability.GENERATION in model.capabilities:
        return model.logits(model.target_states(ids, tf.constant([TARGET] * 2)))[:, -1, :8].numpy()
    head = model.own_head
    inputs = {"token_ids": tf.maximum(ids, 0), "segment_ids": 0 * ids, "padding_mask": ids >= 0}
    vectors = _load(folder, pooling=head.pooling)(
        inputs if Capability.TEXTS in model.capabilities else pixels()
    )
    return (vectors @ head.kernel + head.bias).numpy()


def text_vectors(folder, texts):
    """Each text's tokens' vectors, and the one that is pooled from them."""
    model = _load(folder)
    batch = model.tokenize([tf.constant(texts)])
    tokens = tf.ragged.boolean_mask(model.token_vectors(batch), batch["padding_mask"])
    return {"tokens": tokens.to_list(), "pooled": model(batch).numpy(), "limit": model.max_length}


def wording(folder, source, target, limit):
    try:
        model = _load(folder)
    except Refusal as refusal:
        return refusal.message
    targets = model.targets(tf.constant([target]), 100)
    return {
        "prompt": model.prompts(tf.constant([source, "a"]), limit)[0].numpy(),
        "target": targets[0].numpy(),
        "written": model.texts(targets)[0].numpy().decode(),
    }


def written_with_and_without_a_cache(folder, limit):
    model, prompts = _load(folder), tf.ragged.constant(IDS).to_tensor(-1)
    written = tf.zeros([2, 0], tf.int32)
    for _ in range(limit):
        states = model.target_states(prompts, tf.pad(written, [[0, 0], [0, 1]]))
        written = tf.concat([written, tf.argmax(model.logits(states)[:, -1:], -1, tf.int32)], 1)
    cached = tf.function(lambda ids: model.generate(ids, limit), autograph=False)(prompts)
    return [cached.numpy(), written.numpy()]


def resizing_of(folder):
    processor = read_processor(Path(folder))
    return processor.resizing.model_dump() | {"size": processor.size}


def gap_from_pillow(width, height, scaled, corner):
    """The mean one, in levels, at 32 by 32 pixels with a crop share of 0.8."""
    picture = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(height, width, 3), dtype="u1")
    )
    picture.save(file := io.BytesIO(), "PNG")
    box = [*corner, corner[0] + 32, corner[1] + 32]
    wanted = np.asarray(picture.resize(scaled, Image.Resampling.BICUBIC).crop(box), float)
    how = Resizing(keeps_aspect=True, crop_share=0.8, interpolation="bicubic")
    return np.abs(read_image(file.getvalue(), (32, 32), how).numpy() - wanted).mean()


def masks_together_and_alone():
    @tf.function(autograph=False)
    def masks(first, count):
        with keyed_dropout(0, 1, first, count):
            return on_two_or_more(lambda rows: dropout(rows, 0.5), tf.ones([count, 40]))

    return [masks(0, 3).numpy(), np.concatenate([masks(row, 1) for row in range(3)])]
