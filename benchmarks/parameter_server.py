"""Accuracy on two parameter servers and two workers, beside two mirrored devices.

    python -m benchmarks.parameter_server BANKING77_TRAIN_CSV

The model is a hashed bag of words with random starting weights, so all that it knows is learned in
its embedding.
"""

import argparse
import re
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.forks import ForkServer
from tests.support.trainers import Trainers

BUCKETS, WIDTH = 50_000, 64


def save_bag_of_words(folder):
    import tensorflow as tf

    table = tf.Variable(tf.random.stateless_normal([BUCKETS, WIDTH], [0, 0], stddev=0.05))

    def call(texts):
        words = tf.strings.split(tf.strings.regex_replace(tf.strings.lower(texts), r"\W", " "))
        vectors = tf.gather(table, tf.strings.to_hash_bucket_fast(words.values, BUCKETS))
        return tf.math.unsorted_segment_sqrt_n(vectors, words.value_rowids(), words.nrows())

    root = tf.train.Checkpoint()
    root.__call__ = tf.function(call, input_signature=[tf.TensorSpec([None], tf.string)])
    root.variables = root.trainable_variables = [table]
    tf.saved_model.save(root, folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    table = parser.parse_args().table.resolve()
    with tempfile.TemporaryDirectory() as name, closing(ForkServer()) as forks:
        model, trainers = Path(name) / "model", Trainers(forks.command, name)
        forks.call("benchmarks.parameter_server:save_bag_of_words", model)
        validated = trainers.validate(
            model,
            table,
            spec={"validation_dataset": 0.2},
            head_epochs=0,
            epochs=6,
            batch_size=64,
            learning_rate=0.003,
        )
        for where in ({"devices": 2}, {"members": 2, "strategy": "parameter_server"}):
            run = trainers.train(validated, **where)
            accuracy = run.result.metrics["accuracy"]
            print(f"{run.resolved.topology.strategy}: validation accuracy {accuracy:.4f}")
            print(*re.findall("Variables by device.*", run.log), flush=True)


if __name__ == "__main__":
    main()
