"""Architecture search beside the uncut model, and beside simply dropping the last blocks.

    python -m benchmarks.speedup {banking77,flowers} DATASET OUT [STAGE ...]

The stages are validate, search, drop and compare, and each leaves its files in OUT. Run the first
and the last on an idle machine. `drop` starts from the same tuned weights as the search, and has
the same teacher, rate and number of steps. It drops the number of blocks whose time in the table
is nearest to the searched model's.
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from hubtune.events import Checkpointed, Finished
from hubtune.orders import TrainOrder
from hubtune.reports import Result
from hubtune.spec import JobSpec
from hubtune.trainer import process

from .pretrained import MINILM, RESNET
from .trainers import TRAINER, events_of, validated_order

JOBS = {
    "banking77": {"model": MINILM, "hyperparameters": {"speedup": 2}},
    "flowers": {"model": RESNET, "test_dataset": 0.2, "hyperparameters": {"speedup": 1.5}},
}
DROPPING = "from benchmarks.speedup import dropping_trainer; dropping_trainer({})"
TIMED_BATCHES, ROUNDS = 12, 5


def validate(asked):
    spec = JobSpec(dataset=str(asked.dataset), **JOBS[asked.job])
    order = validated_order(spec, asked.out, asked.out / "search")
    (asked.out / "order.json").write_text(order.model_dump_json())


def read_order(asked):
    return TrainOrder.model_validate_json((asked.out / "order.json").read_bytes())


def tuned_checkpoint(order):
    tune = next(each for each in order.resolved.phases if each.name == "tune")
    return order.examples_dir.parent / "search" / f"checkpoint-{tune.last_step}.safetensors"


def train(command, order):
    saved = sorted(order.work_dir.glob("checkpoint-*"), key=lambda path: path.stat().st_mtime)
    order.checkpoint = saved[-1] if saved else order.checkpoint
    for event in events_of(command, order):
        if isinstance(event, Checkpointed):
            for path in {*saved} - {tuned_checkpoint(order)}:
                path.unlink()
            saved = [event.path]
        if isinstance(event, Finished):
            (order.work_dir / "result.json").write_text(event.result.model_dump_json())


def read_result(folder):
    return Result.model_validate_json((folder / "result.json").read_bytes())


def search(asked):
    train(TRAINER, read_order(asked))


def drop(asked):
    order = read_order(asked)
    lines, found = order.resolved.latency.branches, read_result(order.work_dir).architecture
    searched = sum(
        line.milliseconds[line.widths.index(branch.kept)]
        for line, branch in zip(lines, found.branches, strict=True)
    )
    blocks = min(
        range(1, lines[-1].block + 1),
        key=lambda n: abs(sum(x.milliseconds[-1] for x in lines if x.block < n) - searched),
    )
    *earlier, searching, recover = order.resolved.phases
    whole = {"first_step": searching.first_step, "epochs": searching.epochs + recover.epochs}
    order.resolved.phases = [*earlier, recover.model_copy(update=whole)]
    order.checkpoint, order.work_dir = tuned_checkpoint(order), asked.out / "drop"
    train([sys.executable, "-c", DROPPING.format(blocks)], order)


def dropping_trainer(blocks):
    """The trainer, which keeps the first blocks where it would have kept what the search chose."""
    process.import_libraries()
    from hubtune.trainer.models.text.blocks import Block
    from hubtune.trainer.speedup.student import Student

    def settle(student):
        for branch, mask in zip(student._supernet.branches, student._supernet.masks, strict=True):
            mask.write(np.full((branch.depth, branch.total), branch.block < blocks, np.float32))

    def call(block, tokens, layout, whole=Block.__call__):
        """A dropped block's norms go too, which the search has to keep."""
        return whole(block, tokens, layout) if any(block.branches) else tokens

    Student._settle, Block.__call__ = settle, call
    process.main()


def compare(asked):
    process.import_libraries()
    from hubtune.trainer.data.examples import Split
    from hubtune.trainer.exported import ExportedModel

    order = read_order(asked)
    test, searched = Split(order.examples_dir / "test"), read_result(order.work_dir)
    folders = {
        "uncut": order.work_dir / "uncut_model",
        "search": order.work_dir / "saved_model",
        "drop": asked.out / "drop" / "saved_model",
    }
    models = {name: ExportedModel(each) for name, each in folders.items() if each.is_dir()}
    inputs = test.read("input", np.random.default_rng(0).permutation(len(test)))
    for size in (order.resolved.latency.batch_size, 1):
        batches = [inputs[at * size :][:size] for at in range(TIMED_BATCHES)]
        rounds = [
            [[seconds(partial(model, each)) for model in models.values()] for each in batches]
            for _ in range(ROUNDS)
        ]
        times = np.median(rounds, axis=0).mean(axis=0)
        for name, each in zip(models, times, strict=True):
            print(f"Batch of {size}, {name}: {1000 * each:.1f} ms, {times[0] / each:.2f} times")
    print("Test accuracy, uncut:", searched.architecture.before.test_metrics["accuracy"])
    for name in [*models][1:]:
        result = read_result(asked.out / name)
        found = result.architecture
        print(f"Test accuracy, {name}:", result.test_metrics["accuracy"])
        print(f"  parameters: {found.after.parameters:,} of {found.before.parameters:,}")
        print("  kept:", ", ".join(f"{x.kept}/{x.total}" for x in found.branches))


def seconds(run):
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


def main():
    stages = {each.__name__: each for each in (validate, search, drop, compare)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("dataset", type=lambda path: Path(path).resolve())
    parser.add_argument("out", type=lambda path: Path(path).resolve())
    parser.add_argument("stages", nargs="*", default=stages)
    asked = parser.parse_args()
    for name in asked.stages:
        print(f"{name}: {seconds(partial(stages[name], asked)) / 60:.1f} minutes", flush=True)


if __name__ == "__main__":
    main()
