"""Accuracy of the head alone on two devices, through the service, checked on the download.

    python -m benchmarks.accuracy FLOWERS BANKING77 [--production]

FLOWERS is a folder of class folders. BANKING77 is a folder with train.csv and test.csv.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path

from hubtune.settings import Settings
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.trainer.data.examples import Split
from hubtune.workers.fetch.snapshots import restore_snapshot
from tests.support.web import WebServer

from .pretrained import MINILM, RESNET, fetch_model
from .service import production_services, service

# Text models need the tokenizer's operations; nothing else is imported.
PLAIN_TENSORFLOW = """
import sys, tensorflow as tf
if sys.argv[3] == "text_classification":
    import tensorflow_text
model = tf.saved_model.load(sys.argv[1])
right = []
for paths in tf.data.Dataset.list_files(sys.argv[2] + "/*/*").batch(32):
    outputs = model.signatures["serving_default"](inputs=tf.map_fn(tf.io.read_file, paths))
    right.append(outputs["label"] == tf.strings.split(paths, "/").to_tensor()[:, -2])
print(tf.reduce_mean(tf.cast(tf.concat(right, 0), tf.float64)).numpy())
"""


def save_in_hub_format(preset, folder):
    """The preset's backbone as a Reusable SavedModel that takes images in [0, 1]."""
    import tensorflow as tf

    from hubtune.trainer.models.model import ModelRequest
    from hubtune.trainer.models.registry import load_model
    from hubtune.trainer.weights import variables_of

    encoder = load_model(ModelRequest(preset))
    root = tf.train.Checkpoint()
    root.__call__ = tf.function(lambda images, training=False: encoder(images), autograph=False)
    for training in (False, True):
        root.__call__.get_concrete_function(tf.TensorSpec([None, *encoder.size, 3]), training)
    root.variables, root.trainable_variables = encoder.kept, variables_of(encoder.weights)
    root.regularization_losses = []
    tf.saved_model.save(root, str(folder))


def accuracy_of_download(job, settings, folder):
    job.download(folder / "model")
    artifacts = ArtifactStore(settings.artifact_location)
    examples = restore_snapshot(job.resolved.data_digest, settings, artifacts, lambda _: None)
    split = Split(examples / "validation")
    for row, content in enumerate(split.read("input", range(len(split)))):
        path = folder / "validation" / job.data.classes[split.labels[row]] / str(row)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    arguments = [folder / "model", folder / "validation", job.resolved.task]
    command = [sys.executable, "-c", PLAIN_TENSORFLOW, *arguments]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def measure(name, client, settings, folder, model, dataset):
    started = time.monotonic()
    job = client.jobs.create(model, dataset.as_uri(), gpus=2, hyperparameters={"fine_tune": False})
    live = False
    while not job.refresh().state.ended:
        live = live or (bool(job.metrics()) and job.refresh().state == "running")
        time.sleep(1)
    job.wait(progress=False)
    seconds, result = time.monotonic() - started, job.result
    test = f"{result.test_metrics['accuracy']:.4f}" if result.test_metrics else "-"
    downloaded = accuracy_of_download(job, settings, folder / job.id)
    print(
        f"{name}: validation {result.metrics['accuracy']:.4f}, download {downloaded:.4f}, "
        f"test {test}, {seconds:.0f} s, metrics while running: {live}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flowers", type=lambda path: Path(path).resolve())
    parser.add_argument("banking77", type=lambda path: Path(path).resolve())
    parser.add_argument("--production", action="store_true", help="use PostgreSQL and Redis")
    asked = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings, web = Settings(home=folder / "home"), stack.enter_context(WebServer())
        with get_context("spawn").Pool(1) as pool:
            pool.apply(save_in_hub_format, (fetch_model(RESNET, folder), folder / "hub"))
        handle = web.add_model("/resnet18/feature_vector/1", folder / "hub")

        services = stack.enter_context(production_services()) if asked.production else {}
        roots = f"{asked.flowers},{asked.banking77}"
        _, client = stack.enter_context(
            service(folder, data_roots=roots, allow_hosts=web.host, **services)
        )
        measure("Flowers, ResNet-18", client, settings, folder, RESNET, asked.flowers)
        measure("Flowers, the same in Hub format", client, settings, folder, handle, asked.flowers)
        measure("Banking77, MiniLM", client, settings, folder, MINILM, asked.banking77)


if __name__ == "__main__":
    main()
