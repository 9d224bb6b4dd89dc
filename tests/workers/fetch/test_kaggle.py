import json
import subprocess
import sys

import pytest

from hubtune.workers.fetch.sources.presets import preset_handles
from tests.workers.fetch.host import SAVED_MODEL, read_files, write_file, write_files

NET = "google/net/MODEL_FRAMEWORK_TENSOR_FLOW_2/small"
HANDLE = "kaggle://google/net/tensorFlow2/small"


@pytest.fixture
def kaggle(host, web, monkeypatch):
    host.set(allow_hosts=[])
    monkeypatch.setenv("KAGGLE_API_ENDPOINT", web.url)
    return web


def test_every_spelling_is_one_download(host, kaggle):
    kaggle.add_kaggle_model(f"{NET}/2", host.saved_model)
    spellings = [
        f"{HANDLE}/2",
        "https://www.kaggle.com/models/google/net/TensorFlow2/small/2?tfhub-redirect=true",
        "https://kaggle.com/models/google/net/frameworks/tensorFlow2/variations/small/versions/2/",
        "https://www.kaggle.com/api/v1/models/google/net/tensorFlow2/small/2/download",
    ]
    assert [read_files(host.model(uri)) for uri in spellings] == [SAVED_MODEL] * 4
    assert len(kaggle.requests) == 2


def test_the_request_is_the_one_that_kaggles_own_client_makes(host, kaggle):
    from kagglehub.handle import parse_model_handle
    from kagglehub.http_resolver import _build_model_download_request

    for framework in ("tensorFlow1", "tensorFlow2", "keras", "transformers"):
        handle = f"google/net/{framework}/small/2"
        host.error("model_not_found", model=f"kaggle://{handle}")
        theirs = _build_model_download_request(parse_model_handle(handle), None)
        assert json.loads(kaggle.requests[-1].body) == type(theirs).to_dict(theirs)


def test_without_a_version_it_is_the_newest(host, kaggle):
    kaggle.add_kaggle_model(f"{NET}/1", host.saved_model)
    assert read_files(host.model(HANDLE)) == SAVED_MODEL
    newer = {"saved_model.pb": b"newer"}
    kaggle.add_kaggle_model(f"{NET}/2", write_files(host.root / "newer", newer))
    assert read_files(host.model(HANDLE)) == newer
    kaggle.stop()
    assert read_files(host.model(HANDLE)) == newer


@pytest.mark.parametrize(
    ("variables", "files", "header"),
    [
        ({"KAGGLE_API_TOKEN": "t" * 300}, {}, f"Bearer {'t' * 300}"),
        ({}, {"access_token": b"token\n"}, "Bearer token"),
        ({"KAGGLE_USERNAME": "me", "KAGGLE_KEY": "key"}, {}, "Basic bWU6a2V5"),
        ({}, {"kaggle.json": b'{"username": "me", "key": "key"}'}, "Basic bWU6a2V5"),
    ],
    ids=["token", "token file", "key", "key file"],
)
def test_credentials_go_to_kaggle_alone(
    host, kaggle, storage, monkeypatch, tmp_path, variables, files, header
):
    host.set(allow_hosts=[storage.host])
    kaggle.add_kaggle_model(f"{NET}/1", host.saved_model, authorization=header, storage=storage)
    assert "KAGGLE_API_TOKEN" in host.error("access_denied", model=HANDLE)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for name, content in files.items():
        write_file(tmp_path / "user/.kaggle" / name, content)
    assert read_files(host.model(HANDLE)) == SAVED_MODEL
    assert [seen.headers["Authorization"] for seen in storage.requests] == [None]


def test_a_page_that_names_no_usable_model_says_what_to_choose(host, kaggle):
    assert "variation" in host.error("invalid_uri", model="https://www.kaggle.com/models/a/b")
    assert "TensorFlow 2" in host.error("invalid_model", model="kaggle://a/b/tfLite/c/1")


def test_an_encoder_brings_its_preprocessor(host, kaggle):
    bert, files = "tensorflow/bert/MODEL_FRAMEWORK_TENSOR_FLOW_2", {"saved_model.pb": b"tokenizer"}
    kaggle.add_kaggle_model(f"{bert}/multi-cased-l-12-h-768-a-12/4", host.saved_model)
    kaggle.add_kaggle_model(f"{bert}/multi-cased-preprocess/3", write_files(host.root / "p", files))
    page = "https://www.kaggle.com/models/tensorflow/bert/TensorFlow2/multi-cased-l-12-h-768-a-12"
    assert read_files(host.fetch(model=page).preprocessor) == files


def test_a_preset_name_is_its_kaggle_model(host, kaggle):
    handle = preset_handles()["bert_tiny_en_uncased"]
    assert handle.startswith("kaggle://keras/bert/keras/bert_tiny_en_uncased/")
    files = {"config.json": b"{}", "model.weights.h5": b"weights"}
    kaggle.add_kaggle_model(
        f"keras/bert/MODEL_FRAMEWORK_KERAS/bert_tiny_en_uncased/{handle.rpartition('/')[2]}",
        write_files(host.root / "preset", files),
    )
    assert read_files(host.model("bert_tiny_en_uncased")) == files
    assert "bert_tiny_en_uncased" in host.error("model_not_found", model="bert_tiny_en_uncase")


@pytest.mark.full
def test_the_presets_are_those_that_keras_hub_registers():
    script = """
import json, sys
from hubtune.workers.fetch.sources.presets import preset_handles
ours = preset_handles()
assert "tensorflow" not in sys.modules and "keras_hub" not in sys.modules
import keras_hub
from keras_hub.src.utils.preset_utils import BUILTIN_PRESETS
print(json.dumps([ours, {name: p["kaggle_handle"] for name, p in BUILTIN_PRESETS.items()}]))
"""
    ours, theirs = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert theirs.items() <= ours.items()
