"""Fine-tuning as a textbook writes it, to check the trainer's step against.

One device, whole batches, dense gradients, a mean loss and NumPy updates. It shares only the
order of the examples and the head's starting values with the trainer.
"""

import math
from pathlib import Path

import numpy as np
import tensorflow as tf

from hubtune.reports import Resolved
from hubtune.trainer.data.examples import Split, read_classes
from hubtune.trainer.tasks.classification.head import Head
from hubtune.trainer.training.batches import phase_batches


def _inputs(split, resolved):
    raw = split.read("input", range(len(split)))
    if resolved.image_size is None:
        return tf.constant(raw)
    size = [resolved.image_size] * 2
    images = [tf.image.resize(tf.io.decode_png(each), size, antialias=True) for each in raw]
    return tf.round(tf.stack(images)) / 255


def _rate(peak, done, total):
    warmup = math.ceil(total / 10)
    if done <= warmup:
        return peak * done / warmup
    return peak * math.cos(math.pi / 2 * (done - warmup) / (total - warmup + 1)) ** 2


def train(model_dir, examples_dir, resolved):
    resolved = Resolved.model_validate(resolved)
    [phase] = resolved.phases
    split, classes = Split(Path(examples_dir) / "train"), read_classes(Path(examples_dir))
    model, inputs = tf.saved_model.load(model_dir), _inputs(split, resolved)
    features = model(inputs).numpy()
    mean, spread = features.mean(axis=0), np.sqrt(features.var(axis=0).mean())
    head = Head(features.shape[1], len(classes), resolved)
    kernel, bias = (tf.Variable(weight.read()) for weight in head.trainable)
    variables = [kernel, bias, *model.trainable_variables]
    class_weights = np.float32([resolved.class_weight[name] for name in classes])
    first = [np.zeros(each.shape) for each in variables]
    second = [np.zeros(each.shape) for each in variables]
    averages = [each.numpy().astype(float) for each in variables]
    losses, clipped_steps = [], 0

    for step, rows in phase_batches(phase, len(split), None, resolved.seed, 0):
        labels = split.labels[rows]
        with tf.GradientTape() as tape:
            logits = (model(tf.gather(inputs, rows)) - mean) / spread @ kernel + bias
            logits -= resolved.margin * np.eye(len(classes), dtype=np.float32)[labels]
            each_loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            loss = tf.reduce_mean(each_loss * class_weights[labels])
            loss += sum(penalty() for penalty in model.regularization_losses)
        dense = [tf.convert_to_tensor(each) for each in tape.gradient(loss, variables)]
        gradients, norm = tf.clip_by_global_norm(dense, resolved.clip_norm)
        clipped_steps += int(norm > resolved.clip_norm)
        losses.append(float(loss))

        rate = _rate(phase.learning_rate, step, phase.last_step)
        kept = min(resolved.ema_decay, step / (9 + step))
        for i, variable in enumerate(variables):
            value, gradient = variable.numpy().astype(float), gradients[i].numpy()
            if value.ndim > 1:
                value *= 1 - rate * phase.weight_decay
            if resolved.optimizer == "sgd":
                change = first[i] = 0.9 * first[i] + gradient
            else:
                first[i] = 0.9 * first[i] + 0.1 * gradient
                second[i] = 0.999 * second[i] + 0.001 * gradient**2
                correction = math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
                change = correction * first[i] / (np.sqrt(second[i]) + 1e-7)
            variable.assign(np.float32(value - rate * change))
            averages[i] = kept * averages[i] + (1 - kept) * variable.numpy()

    names = ["head/kernel", "head/bias"]
    names += [f"backbone/{i}/{v.name[:-2]}" for i, v in enumerate(model.trainable_variables)]
    return {
        "losses": losses,
        "clipped_steps": clipped_steps,
        "weights": dict(zip(names, (each.numpy() for each in variables), strict=True)),
        "averages": dict(zip(names, averages, strict=True)),
    }
