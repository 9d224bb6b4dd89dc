"""Runs every `python` and `sh` sample, page by page, against a real API, worker and trainer.

A hub of the test's own serves tiny models under the names in `MODELS`. `JOB`, `TEXT_JOB` and such
are finished jobs. A `yaml` or `python` sample that starts with `# NAME` is saved under that name.
"""

import os
import re
import shutil
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import hubtune
from tests.docs.samples import PAGES, SAMPLES, samples_in
from tests.support.cluster import TOKEN, environment, running_cluster
from tests.support.labelled_data import write_priced_texts, write_tagged_texts
from tests.support.servers import free_port
from tests.support.tiny_data import WORDS
from tests.support.web import Reply, WebServer

MODELS = {
    "timm/resnet18.a1_in1k": "image_saved_model",
    "sentence-transformers/all-MiniLM-L6-v2": "text_saved_model",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "hub_llama",
    "facebook/bart-base": "seq2seq_preset",
    "distilbert/distilbert-base-cased-distilled-squad": "hub_distilbert",
    "distilbert/distilbert-base-uncased": "hub_distilbert",
}
MODELS_BY_PAGE = {
    "speedup.md": {"sentence-transformers/all-MiniLM-L6-v2": "hub_bert"},
    "object-detection.md": {"timm/resnet18.a1_in1k": "pyramid_preset"},
    "table-questions.md": {"sentence-transformers/all-MiniLM-L6-v2": "hub_bert"},
}
QUICK_PAGE = "README.md"
WORKER = "first"


class Site:
    def __init__(self, cluster, client, web, tiny_models, tiny_data):
        self.cluster, self.client = cluster, client
        self._web, self._models, self._data = web, tiny_models, tiny_data
        self._job_for = cache(self._train)
        self._readers_port = free_port()

    def furnish(self, folder, page):
        shutil.copytree(self._data.images, folder / "photos")
        shutil.copy(self._data.texts, folder / "tickets.csv")
        shutil.copy(self._data.passages, folder / "questions.jsonl")
        shutil.copy(self._data.table_questions, folder / "table-questions.jsonl")
        shutil.copy(self._data.chats, folder / "chats.jsonl")
        shutil.copy(self._data.entities, folder / "names.conll")
        write_tagged_texts(folder / "tagged.csv", 60)
        write_priced_texts(folder / "prices.csv", 60)
        shutil.make_archive(folder / "flowers", "zip", self._data.images)
        with Image.open(self._data.images / "red/0.png") as image:
            image.save(folder / "rose.jpg")
        shutil.copytree(self._data.boxes, folder / "cells")
        shutil.copy(folder / "rose.jpg", folder / "smear.jpg")
        rows = (f"{word} is {other},{word}" for word in WORDS[:6] for other in WORDS[:4])
        (folder / "issues.csv").write_text("\n".join(["body,title", *rows]))
        (folder / ".curlrc").write_text("fail-with-body\nno-progress-meter\nnoproxy = *\n")
        for sample in samples_in("yaml", "python"):
            if sample.page == page and (named := re.match(r"# (\S+)\n", sample.code)):
                (folder / named[1]).write_text(sample.code)
        for name, model in (MODELS | MODELS_BY_PAGE.get(page, {})).items():
            if name in PAGES[page].read_text():
                self._publish(name, model)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        settings = environment(url=self.cluster.url, token=TOKEN, home=folder / "home")
        return settings | {"PATH": path, "CURL_HOME": str(folder)}

    def localized(self, code):
        """The code with this site's own names in place of the reader's."""
        readers_url = f"http://127.0.0.1:{self._readers_port}"
        for theirs, ours in {
            "http://127.0.0.1:8000": self.cluster.url,
            "/data/flowers": str(self._data.images),
            "/data/tickets.csv": str(self._data.texts),
            "gpu-3": WORKER,
            "--port 8501": f"--port {self._readers_port}",
            "http://127.0.0.1:8501": readers_url,
        }.items():
            code = code.replace(theirs, ours)
        receiver = self._web.add_reply("/receiver", Reply(204))
        code = re.sub(r"https://[\w.]*example\.com[\w/.-]*", receiver, code)
        for url in re.findall(r"\b\w+://[\w.:-]*", code):
            own = url in (self.cluster.url, self._web.url, readers_url)
            assert own or url.startswith(("hf:", "job:", "file:", "upload:")), f"{url} is not ours."
        return re.sub(r"(?<![\w$])([A-Z]+_)?JOB\b", lambda found: self._job_for(found[0]), code)

    def _publish(self, name, model):
        folder = getattr(self._models, model)
        files = [path for path in folder.rglob("*") if path.is_file()]
        contents = {str(path.relative_to(folder)): path.read_bytes() for path in files}
        # Both models have a config.json, so each gets a folder of its own for its files.
        apart = SimpleNamespace(add_file=lambda at, data: self._web.add_file(f"/{name}{at}", data))
        self._web.add_hf_repository(name, contents, storage=apart)

    def _train(self, placeholder):
        model, data, exports = {
            "JOB": ("image_preset", self._data.images, ["keras", "tflite"]),
            "OTHER_JOB": ("image_saved_model", self._data.images, []),
            "TEXT_JOB": ("text_preset", self._data.texts, []),
            "ONNX_JOB": ("hub_bert", self._data.texts, ["onnx"]),
            "PASSAGE_JOB": ("hub_bert", self._data.passages, []),
            "CHAT_JOB": ("hub_llama", self._data.chats, []),
            "TABLE_JOB": ("hub_bert", self._data.table_questions, []),
        }[placeholder]
        job = self.client.jobs.create(
            getattr(self._models, model),
            data,
            exports=exports,
            hyperparameters={"epochs": 1} if placeholder == "CHAT_JOB" else {"fine_tune": False},
        )
        assert job.wait(300).result.warnings == []
        return job.id


@pytest.fixture(scope="module")
def site(request, trainer_command, fixtures_root, tiny_models, tiny_data):
    settings = {"trainer_command": trainer_command, "data_roots": fixtures_root}
    with WebServer() as web, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ENDPOINT", web.url)
        with (
            running_cluster(request, "embedded", allow_hosts=web.host, **settings) as cluster,
            hubtune.Client(cluster.url, TOKEN) as client,
        ):
            yield Site(cluster, client, web, tiny_models, tiny_data)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.full] * (page != QUICK_PAGE))
        for page in dict.fromkeys(sample.page for sample in SAMPLES if sample.runs)
    ],
)
def test_the_samples_run(page, site, forks, fixtures_root):
    (folder := fixtures_root / page).mkdir()  # Where the server may read by path.
    samples = [
        (str(sample), sample.language, site.localized(sample.code))
        for sample in SAMPLES
        if sample.page == page and sample.runs
    ]
    earlier = {*site.client.jobs.ids()}
    forks.call("tests.docs.reader:follow", folder, site.furnish(folder, page), samples)

    # A job that its sample did not wait for must at least get through its checks.
    for job in map(site.client.jobs.get, {*site.client.jobs.ids()} - earlier):
        site.cluster.wait_for(lambda job=job: job.refresh().state != "validating")
        assert job.error is None
        if not job.state.ended:
            job.cancel()
