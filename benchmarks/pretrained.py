"""The pretrained models that the benchmarks use."""

from hubtune.settings import Settings
from hubtune.spec import JobSpec
from hubtune.workers.fetch.inputs import fetch_inputs

RESNET = "hf://timm/resnet18.a1_in1k"
MINILM = "hf://sentence-transformers/all-MiniLM-L6-v2"
BART = "hf://facebook/bart-base"
DISTILGPT2 = "hf://distilbert/distilgpt2"


def fetch_model(handle, folder):
    """Downloads into a home under `folder`, and returns the model's own folder."""
    (unused := folder / "no-data").mkdir(parents=True, exist_ok=True)
    spec, settings = JobSpec(model=handle, dataset=str(unused)), Settings(home=folder / "home")
    return fetch_inputs(spec, settings, None, lambda _: None, confined=False).model
