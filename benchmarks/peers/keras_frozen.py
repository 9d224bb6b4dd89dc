"""Transfer learning as the tutorials teach it: the frozen model runs in each of five epochs.

python keras_frozen.py MODEL_FOLDER DATA_FOLDER
"""

import sys

import keras
import keras_hub

model_folder, data = sys.argv[1:]
train, validation = (
    keras.utils.image_dataset_from_directory(f"{data}/{split}", image_size=(224, 224))
    for split in ("train", "validation")
)
backbone = keras_hub.models.Backbone.from_preset(model_folder)
backbone.trainable = False
model = keras.Sequential(
    [
        keras_hub.layers.ImageConverter.from_preset(model_folder),
        backbone,
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dropout(0.2),
        keras.layers.Dense(len(train.class_names)),
    ]
)
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
history = model.fit(train.prefetch(2), validation_data=validation.prefetch(2), epochs=5, verbose=0)
print(history.history["val_accuracy"][-1])
