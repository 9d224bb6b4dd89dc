"""What the predict route adds to a warm model's own time.

    python -m benchmarks.predict [--setup embedded|production] [--rounds 50]
    python -m benchmarks.predict --model hf://timm/resnet18.a1_in1k --image rose.jpg

It trains a head on a few generated images, downloads the export, and then calls the route and that
export, in this process, by turns. The route's time includes encoding the request.
"""

import argparse
import base64
import io
import os
import random
import statistics
import tarfile
import tempfile
import time
from contextlib import closing, nullcontext
from pathlib import Path

from benchmarks.service import production_services, service
from tests.support.cluster import SETUPS
from tests.support.forks import ForkServer
from tests.support.tiny_data import TinyData
from tests.support.tiny_models import TinyModels

TARGET_SECONDS = 0.15
WARM_UP_ROUNDS = 3


def load_export(cluster, job, folder):
    from hubtune.trainer.exported import ExportedModel  # TensorFlow, once `--help` is past.

    packed = cluster.http.get(f"/jobs/{job}/artifacts/saved_model.tar.gz").raise_for_status()
    with tarfile.open(fileobj=io.BytesIO(packed.content)) as tar:
        tar.extractall(folder, filter="data")
    return ExportedModel(folder)


def time_by_turns(cluster, job, model, image, rounds):
    """Each round's seconds through the route, and in this process."""
    chance, times = random.Random(0), []
    for _ in range(WARM_UP_ROUNDS + rounds):
        time.sleep(chance.uniform(0.05, 0.15))  # Or the calls fall into step with a poll.
        began = time.perf_counter()
        instance = {"b64": base64.b64encode(image).decode()}
        [answer] = cluster.post(f"/jobs/{job}/predict", instances=[instance])["predictions"]
        routed = time.perf_counter() - began
        time.sleep(0.05)  # The API tidies up after it has answered.
        began = time.perf_counter()
        [label] = model([image])["label"]
        times.append((routed, time.perf_counter() - began))
        assert label.decode() == answer["label"]
    return times[WARM_UP_ROUNDS:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="an image model's handle; by default a tiny one")
    parser.add_argument("--image", type=Path, help="by default a tiny one")
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--setup", choices=SETUPS, help="by default both")
    options = parser.parse_args()
    met = True
    with tempfile.TemporaryDirectory() as scratch:
        (data := Path(scratch, "data")).mkdir()
        if (handle := options.model) is None:
            with closing(ForkServer()) as forks:
                handle = str(TinyModels(data, forks).image_saved_model)
        images = TinyData(data).images
        image = (options.image or images / "red" / "0.png").read_bytes()
        spec = {"model": handle, "dataset": str(images), "hyperparameters": {"fine_tune": False}}
        for setup in [options.setup] if options.setup else SETUPS:
            (folder := Path(scratch, setup)).mkdir()
            with (
                production_services() if setup == "production" else nullcontext({}) as services,
                service(folder, data_roots=data, **services) as (cluster, _),
            ):
                job = cluster.post("/jobs", **spec)["id"]
                cluster.reach(job, "succeeded", timeout=1800)
                model = load_export(cluster, job, folder / "export")
                times = time_by_turns(cluster, job, model, image, options.rounds)
            added = [routed - own for routed, own in times]
            high = statistics.quantiles(added, n=20, method="inclusive")[-1]
            met &= high < TARGET_SECONDS
            print(
                f"{setup}: the model takes {1000 * statistics.median(t[1] for t in times):.0f} ms "
                f"on {len(image):,} bytes. The route adds {1000 * statistics.median(added):.0f} ms "
                f"at the median and {1000 * high:.0f} ms at the 95th percentile. "
                f"Load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.",
                flush=True,
            )
    if not met:
        raise SystemExit(f"The target is {1000 * TARGET_SECONDS:.0f} ms at the 95th percentile.")


if __name__ == "__main__":
    main()
