"""The fast path's parts beside their plain forms, inside a process that has TensorFlow."""

import os
import time

import keras
import numpy as np
import tensorflow as tf

from hubtune.orders import TrainOrder
from hubtune.trainer.caches import Caches
from hubtune.trainer.data.examples import Split
from hubtune.trainer.models.folding import fold_batch_norms
from hubtune.trainer.models.registry import load_model
from hubtune.trainer.process import main
from hubtune.trainer.tasks.loading import model_request
from hubtune.trainer.tasks.text_feed import TokenFeed, Tokenizer
from hubtune.trainer.training import advice, hardware, optimizer
from hubtune.trainer.training.batches import share_of
from hubtune.trainer.training.devices import Devices, mirrored_cpus
from hubtune.trainer.training.step import Step


def folding_gaps():
    conv, norm = keras.layers.Conv2D, keras.layers.BatchNormalization
    images = keras.Input((9, 9, 3))
    maps = norm()(conv(4, 3, 2, "same", use_bias=False, name="plain")(images))
    maps = norm(scale=False, center=False)(conv(4, 1, name="biased")(maps))
    maps = norm()(conv(4, 1, activation="tanh", name="activated")(maps))
    forked = conv(4, 1, name="forked")(maps)
    shown = conv(4, 1, name="shown")(norm()(forked) + forked)
    model = keras.Model(images, [shown, norm()(shown)])
    random = np.random.default_rng(0)
    model.set_weights([random.uniform(0.1, 0.5, each.shape) for each in model.get_weights()])
    batch = np.float32(random.normal(size=(2, 9, 9, 3)))

    def outcome():
        with tf.GradientTape() as tape:
            outputs = model(batch, training=False)
            loss = tf.reduce_mean(tf.sin(outputs))
        return [*outputs, *tape.gradient(loss, model.trainable_weights)]

    before = outcome()
    fold_batch_norms(model)
    gaps = [np.abs(a - b).max() for a, b in zip(before, outcome(), strict=True)]
    return gaps, [each.name for each in model.layers if type(each) is conv and "call" in vars(each)]


def compare_token_batches(order):
    order = TrainOrder.model_validate(order)
    split = Split(order.examples_dir / "train")
    tokenizer = Tokenizer(load_model(model_request(order)), split)
    feed, widths = TokenFeed(split, tokenizer, Caches(order), lambda: None), []
    for row in range(len(split)):
        rows = np.array([row, feed.lengths.argmin()])
        batch, whole = feed.load(share_of(rows, 1, range(1), 1)), tokenizer(split, rows)
        widths.append(width := batch["token_ids"].shape[1])
        assert not whole["padding_mask"][:, width:].any()
        for name, expected in whole.items():
            np.testing.assert_array_equal(batch[name], expected[:, :width], strict=True)
    return widths


def placed_rows():
    batch = {"number": np.float32([0, 1, 2, 3]), "text": np.array([b"a", b"b", b"c", b"d"], object)}
    return [
        {
            name: [rows.device[-5:], rows.numpy().astype(str if name == "text" else int)]
            for name, rows in part.items()
        }
        for part in Devices(mirrored_cpus(2), range(2)).place(batch)
    ]


def trainer_on_generation(generation):
    hardware.oldest_generation = lambda: generation
    main()


def trainer_on_two_cores_compiling_every_update():
    os.cpu_count, optimizer.SMALLEST_COMPILED = lambda: 2, 1
    main()


def trainer_with_slow_input():
    load = Step.load

    def slowly(*arguments):
        time.sleep(0.5)
        return load(*arguments)

    Step.load, advice.SECONDS_TO_JUDGE, advice.MOST_WAITING = slowly, 0.5, 0.05
    main()
