"""ROUGE-L on 100 test rows of SciTLDR: tuned, untuned, and the abstract's first sentence.

python -m benchmarks.text_to_text SCITLDR [--model HANDLE] [--rows N] [--epochs N] [--lora-rank N]
"""

import argparse
import json
import random
import statistics
import tempfile
from pathlib import Path

from .pretrained import BART, fetch_model
from .service import service
from .timing import timing_of

VALIDATION_ROWS, TEST_ROWS = 40, 100


def sample(source, folder, train_rows):
    """Writes the three files, and returns the test rows."""
    folder.mkdir()
    for name, count in (("train", train_rows), ("dev", VALIDATION_ROWS), ("test", TEST_ROWS)):
        lines = random.Random(0).sample(
            (source / f"{name}.jsonl").read_text().split("\n")[:-1], count
        )
        (folder / f"{name}.jsonl").write_text("\n".join(lines))
    return [*map(json.loads, lines)]


def baselines(model_folder, resolved, rows):
    from hubtune.trainer.process import import_libraries

    import_libraries()
    import tensorflow as tf

    from hubtune.tables.cells import joined
    from hubtune.trainer.models.language.model import TEXTS
    from hubtune.trainer.models.model import ModelRequest
    from hubtune.trainer.models.registry import load_model
    from hubtune.trainer.tasks.generation.replies import write_texts
    from hubtune.trainer.tasks.generation.scores import rouge_l

    model = load_model(ModelRequest(model_folder))

    @tf.function(input_signature=[TEXTS], autograph=False)
    def write(sources):
        prompts = model.prompts(sources, resolved.max_length)
        return model.texts(model.generate(prompts, resolved.max_target_length))

    sources = [joined([row["source"]]) for row in rows]
    untuned = write_texts(lambda batch: {"text": write(batch).numpy()}, sources, lambda _: None)
    return {
        name: statistics.fmean(map(rouge_l, texts, [row["target"] for row in rows]))
        for name, texts in (
            ("untuned", untuned),
            ("first sentence", [r["source"][0] for r in rows]),
        )
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scitldr", type=Path)
    parser.add_argument("--model", default=BART)
    parser.add_argument("--rows", type=int, default=1992)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--lora-rank", type=int)
    asked = parser.parse_args()
    settings = {"epochs": asked.epochs, "lora_rank": asked.lora_rank}
    with tempfile.TemporaryDirectory() as name:
        model, data = fetch_model(asked.model, Path(name, "model")), Path(name, "data")
        rows = sample(asked.scitldr, data, asked.rows)
        with service(Path(name), data_roots=f"{model},{data}") as (_, client):
            job = client.jobs.create(model.as_uri(), data.as_uri(), hyperparameters=settings)
            timing = timing_of(job.wait(progress=False))
            print(f"{timing}\nrows cut: {job.data.truncated}\n{job.result}")
            print("a summary:", job.predict([" ".join(rows[0]["source"])])[0].text)
        print(f"tuned: {job.result.test_metrics['rouge_l']:.4f}", flush=True)
        for kind, score in baselines(model, job.resolved, rows).items():
            print(f"{kind}: {score:.4f}")


if __name__ == "__main__":
    main()
