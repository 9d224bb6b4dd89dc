"""How far apart one job ends on 1, 2 and 3 devices and on 2 hosts, with real models.

    python -m benchmarks.equality FLOWERS BANKING77_TRAIN_CSV

Two epochs of AdamW at 6e-5 after the head, with dropout, augmentation, clipping, a moving average,
accumulation and a ragged last batch, on a seeded sample of each data set.
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from hubtune.events import Checkpointed, Validated
from hubtune.trainer.data.examples import Split
from tests.support.forks import ForkServer
from tests.support.trainers import Trainers

from .pretrained import MINILM, RESNET, fetch_model
from .samples import sample_images, sample_rows

SETTINGS = {
    "epochs": 2,
    "learning_rate": 6e-5,
    "clip_norm": 1,
    "ema_decay": 0.99,
    "dropout": 0.1,
}
TOPOLOGIES = {
    # The control: all that changes is the order in which one device adds.
    "1 device, 2 passes": {"changes": {"accumulation_steps": 2}},
    "2 devices": {"devices": 2, "changes": {"accumulation_steps": 2}},
    "3 devices": {"devices": 3, "changes": {"accumulation_steps": 2}},
    "2 hosts": {"members": 2, "changes": {"accumulation_steps": 2}},
}


def last_probabilities(order, checkpoint):
    """Of the last step's moving average: the export might be the head's, which proves less."""
    from hubtune.orders import TrainOrder
    from hubtune.trainer.exported import ExportedModel
    from hubtune.trainer.tasks.registry import TASKS
    from hubtune.trainer.training.state import Checkpoint

    order = TrainOrder.model_validate(order)
    saved = Checkpoint.load(Path(checkpoint), order.model_dir)
    prefix = "average/"
    averages = {
        k.removeprefix(prefix): v for k, v in saved.optimizer.items() if k.startswith(prefix)
    }
    TASKS[order.resolved.task].export(order, saved.weights | averages).save(order.work_dir / "last")
    split = Split(order.examples_dir / "validation")
    return ExportedModel(order.work_dir / "last")(split.read("input", range(len(split))))["scores"]


def compare(name, forks, trainers, validated):
    def outcome(**where):
        run = trainers.train(validated, export=False, **where)
        assert len(run.losses) == run.resolved.phases[-1].last_step, run.log
        function = "benchmarks.equality:last_probabilities"
        scores = forks.call(function, run.order.model_dump(), run.last(Checkpointed).path)
        return np.array(run.losses), np.array(scores)

    tune, count = validated.resolved.phases[-1], validated.last(Validated).data.train
    assert count % tune.batch_size, "The last batch is not ragged."
    print(f"{name}: {count} examples, {tune.last_step - tune.first_step + 1} steps of tuning")
    losses, scores = outcome()
    for topology, where in TOPOLOGIES.items():
        other_losses, other_scores = outcome(**where)
        gaps = np.abs(other_scores - scores).max(axis=1)
        print(
            f"  {topology} against 1: losses differ by at most "
            f"{np.abs(other_losses - losses).max():.1e}, "
            f"probabilities by {gaps.max():.1e} (median {np.median(gaps):.1e})",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flowers", type=Path)
    parser.add_argument("banking77", type=Path)
    parser.add_argument("--images-per-class", type=int, default=60)
    parser.add_argument("--only", choices=("images", "texts"))
    parser.add_argument("--rows", type=int, default=710)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, closing(ForkServer()) as forks:
        folder = Path(name)
        trainers = Trainers(forks.command, folder)
        images = sample_images(asked.flowers, folder / "images", asked.images_per_class)
        texts = sample_rows(asked.banking77, folder / "texts.csv", asked.rows)
        for kind, handle, data in (("images", RESNET, images), ("texts", MINILM, texts)):
            if asked.only not in (None, kind):
                continue
            validated = trainers.validate(fetch_model(handle, folder), data, **SETTINGS)
            compare(handle, forks, trainers, validated)


if __name__ == "__main__":
    main()
