"""Each checkpoint beside its authors' library, on real weights.

    python -m benchmarks.parity FLOWERS --torch PYTHON [--models HANDLE ...]

Architectures and heads with no published weights at hand are compared on small random checkpoints
that transformers writes.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from hubtune.trainer.process import import_libraries
from tests.support.hard_texts import SENTENCES

from .pretrained import BART, DISTILGPT2, MINILM, RESNET, fetch_model

XLM_R = "hf://FacebookAI/xlm-roberta-base"
RESNET_50 = "hf://microsoft/resnet-50"
MODELS = [
    MINILM,
    "hf://sentence-transformers/all-mpnet-base-v2",
    "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "hf://intfloat/e5-small-v2",
    "hf://google-bert/bert-base-multilingual-cased",
    "hf://distilbert/distilbert-base-uncased",
    "hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "hf://FacebookAI/roberta-base",
    XLM_R,
    "hf://answerdotai/ModernBERT-base",
    "hf://google/flan-t5-small",
    "hf://google-t5/t5-small",
    BART,
    DISTILGPT2,
    "hf://HuggingFaceTB/SmolLM2-135M-Instruct",
    RESNET,
    RESNET_50,
    "hf://google/vit-base-patch16-224",
    "hf://facebook/dinov2-small",
    "random",
]
PEERS = Path(__file__).with_name("peers")
LIMIT = 128


def gap(ours, theirs):
    return f"{np.abs(np.asarray(ours) - theirs).max():.1e}"


def of_encoder(model, texts, theirs):
    import tensorflow as tf

    batch = model.tokenize([tf.constant(texts)])
    real = batch["padding_mask"]
    found = {"equal ids": np.array_equal(batch["token_ids"][real], theirs["ids"])}
    if found["equal ids"]:
        found["token vectors"] = gap(model.token_vectors(batch)[real], theirs["tokens"])
    if "vectors" in theirs:
        found["text vectors"] = gap(model(batch), theirs["vectors"])
    return found, batch


def of_writer(model, texts, theirs):
    import tensorflow as tf

    prompts = model.prompts(tf.constant(texts[:-1]), 2 * LIMIT)
    targets = model.targets(tf.constant(texts[1:]), 2 * LIMIT)
    ids = np.concatenate([prompts, targets], axis=1)
    found = {"equal ids": np.array_equal(ids[ids >= 0], theirs["ids"])}
    if found["equal ids"]:
        chances = tf.nn.softmax(model.logits(model.target_states(prompts, targets)))
        found["probabilities"] = gap(chances[targets >= 0], theirs["probabilities"])
    return found, None


def of_images(model, paths, theirs):
    from hubtune.trainer.images import read_image

    pixels = [read_image(Path(each).read_bytes(), model.size, model.resizing) for each in paths]
    ours, reference = model(np.float32(pixels) / 255).numpy(), theirs["vectors"]
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(reference, axis=1)
    same_pixels = (theirs["pixels"].transpose(0, 2, 3, 1) - model._offset) / model._scale
    return {
        "vectors on equal pixels": gap(model(same_pixels), reference),
        "worst cosine from files": f"{((ours * reference).sum(1) / lengths).min():.5f}",
    }, same_pixels


def compare(folder, photos, torch, scratch):
    from hubtune.trainer.models.model import Capability, ModelRequest
    from hubtune.trainer.models.registry import load_model

    request = ModelRequest(folder, max_length=LIMIT)
    model = load_model(request)
    kinds = {
        Capability.IMAGES: "image",
        Capability.GENERATION: "language",
        Capability.TEXTS: "text",
    }
    kind = next(name for each, name in kinds.items() if each in model.capabilities)
    inputs = photos if kind == "image" else SENTENCES
    (scratch / "inputs.json").write_text(json.dumps(inputs))
    script, files = (
        PEERS / "transformers_reference.py",
        [scratch / "inputs.json", scratch / "out.npz"],
    )
    subprocess.run([torch, script, kind, folder, *files], check=True)
    theirs = dict(np.load(files[1]))
    measure = {"text": of_encoder, "language": of_writer, "image": of_images}[kind]
    found, batch = measure(model, inputs, theirs)
    if head := model.own_head:
        vectors = load_model(replace(request, pooling=head.pooling))(batch)
        found["own head's logits"] = gap(vectors @ head.kernel + head.bias, theirs["logits"])
    return found


def random_checkpoints(torch, scratch):
    lenders = [fetch_model(each, scratch) for each in (MINILM, XLM_R, RESNET_50)]
    script = PEERS / "random_checkpoints.py"
    subprocess.run([torch, script, scratch / "random", *lenders], check=True)
    return {f"random {each.name}": each for each in sorted((scratch / "random").iterdir())}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flowers", type=Path)
    parser.add_argument("--torch", required=True)
    parser.add_argument("--models", nargs="+", default=MODELS)
    asked = parser.parse_args()
    photos = [str(path) for path in sorted(asked.flowers.glob("*/*.jpg"))[::80][:12]]
    import_libraries()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for handle in asked.models:
            if handle == "random":
                folders = random_checkpoints(asked.torch, scratch)
            else:
                folders = {handle: fetch_model(handle, scratch)}
            for label, folder in folders.items():
                print(f"{label}: {compare(folder, photos, asked.torch, scratch)}", flush=True)


if __name__ == "__main__":
    main()
