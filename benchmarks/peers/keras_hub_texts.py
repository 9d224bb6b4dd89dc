"""One epoch of KerasHub's text classifier with its own defaults.

    python keras_hub_texts.py MODEL_FOLDER DATA_FOLDER [STEPS]

It validates and saves the model. With STEPS it takes only those, and prints examples a second.
"""

import csv
import sys
import tempfile
import time
from pathlib import Path

import keras
import keras_hub

model_folder, data, *steps = sys.argv[1:]
BATCH = 32


def read(split):
    with Path(data, f"{split}.csv").open(newline="") as file:
        return list(csv.reader(file))[1:]


train, validation = read("train"), read("validation")
classes = sorted({label for _, label in train})


def arrays(rows):
    return [text for text, _ in rows], [classes.index(label) for _, label in rows]


model = keras_hub.models.TextClassifier.from_preset(model_folder, num_classes=len(classes))
if steps:
    times = []
    clock = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: times.append(time.time())
    )
    model.fit(*arrays(train[: BATCH * int(steps[0])]), batch_size=BATCH, callbacks=clock, verbose=0)
    print(BATCH * (len(times) - 1) / (times[-1] - times[0]))
else:
    model.fit(*arrays(train), batch_size=BATCH, validation_data=arrays(validation), verbose=0)
    with tempfile.TemporaryDirectory() as folder:
        model.save_to_preset(folder)
