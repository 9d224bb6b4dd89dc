"""How far the downloaded exports are from the predict route, with real models.

    python -m benchmarks.exports FLOWERS BANKING77_TRAIN_CSV [--text-model HANDLE]

Each export is loaded in a new process, as docs/exports.md says, and given raw files or texts.
"""

import argparse
import tempfile
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from .pretrained import MINILM, RESNET
from .samples import sample_images, sample_rows
from .service import service

TEXTS = ["Where is my card?", "", "Где моя карта?", "カードはどこ 🙂", "top up " * 400]


def score_downloads(folder, texts, files):
    import keras
    import keras_hub  # noqa: F401
    import tensorflow as tf

    raw = tf.constant(texts or [path.read_bytes() for path in files])
    saved, model = tf.saved_model.load(folder), keras.saving.load_model(folder / "model.keras")
    scores = {"SavedModel": saved.signatures["serving_default"](inputs=raw)["scores"].numpy()}
    if texts:
        return scores | {"Keras": model.predict(raw, verbose=0)}
    pictures = [keras.utils.img_to_array(keras.utils.load_img(path))[None] for path in files]
    lite = tf.lite.Interpreter(str(folder / "model.tflite")).get_signature_runner()
    size = lite.get_input_details()["images"]["shape"][1:3]
    resized = (tf.round(tf.image.resize(each, size, antialias=True)) / 255 for each in pictures)
    return scores | {
        "Keras": np.concatenate([model(each) for each in pictures]),
        "TFLite": np.concatenate([lite(images=each)["scores"] for each in resized]),
    }


def compare(client, folder, model, dataset, texts=(), files=()):
    exports = ["keras"] if texts else ["keras", "tflite"]
    settings = {"epochs": 1, "head_epochs": 2}
    job = client.jobs.create(model, dataset, exports=exports, hyperparameters=settings)
    job.wait(progress=False)
    print(f"{model}: warnings {job.result.warnings}", flush=True)
    job.download(folder := folder / job.id)
    for name in ("model.keras", "model.tflite")[: len(exports)]:
        job.download(folder, artifact=name)
    served = [[*each.scores.values()] for each in job.predict(texts or files)]
    with get_context("spawn").Pool(1) as pool:
        for name, scores in pool.apply(score_downloads, (folder, texts, files)).items():
            print(f"  {name}: within {np.abs(scores - served).max():.1e}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flowers", type=Path)
    parser.add_argument("banking77", type=Path)
    parser.add_argument("--text-model", default=MINILM)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, service(folder := Path(name)) as (_, client):
        images = sample_images(asked.flowers, folder / "images", 12)
        compare(client, folder, RESNET, images, files=sorted(asked.flowers.glob("*/*"))[::50])
        rows = sample_rows(asked.banking77, folder / "texts.csv", 400)
        compare(client, folder, asked.text_model, rows, texts=TEXTS)


if __name__ == "__main__":
    main()
