import pytest

from hubtune.errors import Unavailable
from hubtune.workers.fetch.fetcher import InputUri
from hubtune.workers.fetch.preprocessors import preprocessor_for
from hubtune.workers.fetch.sources import tfhub
from tests.support.web import Reply
from tests.workers.fetch.host import SAVED_MODEL, read_files, write_files, zip_of

HUB = "https://tfhub.dev/google/nnlm/2?tf-hub-format=compressed"


@pytest.mark.parametrize(
    ("handle", "url"),
    [
        ("https://tfhub.dev/google/nnlm/2", HUB),
        ("https://tfhub.dev/google/nnlm/2/?hl=de#usage", HUB),
        ("http://www.tfhub.dev/google/nnlm/2?tf-hub-format=compressed", HUB),
        ("tfhub.dev/google/nnlm/2", HUB),
        (
            "https://hub.tensorflow.google.cn/google/nnlm/2",
            "https://gcs.tensorflow.google.cn/tfhub-modules/google/nnlm/2.tar.gz",
        ),
        ("http://m.test/a/1/?k=a%20b", "http://m.test/a/1?k=a%20b&tf-hub-format=compressed"),
        ("http://m.test/a.tgz?X-Amz-Signature=1", "http://m.test/a.tgz?X-Amz-Signature=1"),
    ],
)
def test_handles_as_people_paste_them(handle, url):
    wanted = InputUri(handle, is_model=True)
    assert tfhub.claims(wanted)
    assert tfhub.archive_url(wanted) == url


def test_a_hub_handle_and_a_plain_archive_give_the_model(host, web):
    for url in (web.add_model("/a/1", host.saved_model), web.add_file("/m", zip_of(SAVED_MODEL))):
        assert read_files(host.model(url)) == SAVED_MODEL


def test_missing_denied_and_no_model_differ(host, web):
    host.error("model_not_found", model=f"{web.url}/missing/1")
    host.error("access_denied", model=web.add_reply("/private/1", Reply(403)))
    host.error("invalid_model", model=web.add_file("/notes.txt", b"notes"))
    assert "web page" in host.error("invalid_model", model=web.add_file("/page", b"<html>"))


def test_a_cached_model_serves_while_its_hub_is_away(host, web, caplog):
    handle = web.add_model("/a/1", host.saved_model)
    model = host.model(handle)
    web.add_reply("/a/1", Reply(503))
    assert host.model(handle) == model
    assert len(web.requests_for("/a/1")) == 2
    assert "cached copy" in caplog.text
    (model / "saved_model.pb").unlink()
    host.error("download_failed", kind=Unavailable, model=handle)


def test_a_replaced_model_is_fetched_again(host, web):
    host.model(web.add_model("/a/1", host.saved_model))
    newer = write_files(host.root / "newer", {"saved_model.pb": b"newer"})
    assert read_files(host.model(web.add_model("/a/1", newer))) == {"saved_model.pb": b"newer"}


def test_the_cache_does_not_get_round_the_address_check(host, storage):
    handle = storage.add_model("/a/1", host.saved_model, etag=False)
    host.model(handle, confined=False)
    host.error("host_not_allowed", model=handle)


@pytest.mark.parametrize(
    ("encoder", "preprocessor"),
    [
        ("tensorflow/small_bert/bert_en_uncased_L-4_H-512_A-8/2", "bert_en_uncased_preprocess/3"),
        ("tensorflow/bert_en_wwm_cased_L-24_H-1024_A-16/4/", "bert_en_cased_preprocess/3"),
        ("tensorflow/albert_en_xxlarge", "albert_en_preprocess/3"),
        ("google/experts/bert/wiki_books/mnli/2", "bert_en_uncased_preprocess/3"),
        ("google/nnlm-en-dim50/2", None),
        ("tensorflow/bert_en_uncased_preprocess/3", None),
    ],
)
def test_an_encoders_preprocessor_follows_from_its_handle(encoder, preprocessor):
    expected = preprocessor and f"https://tfhub.dev/tensorflow/{preprocessor}"
    assert preprocessor_for(f"https://tfhub.dev/{encoder}") == expected


def test_the_preprocessor_comes_from_the_same_mirror_unless_given(host, web):
    encoder = web.add_model("/hub/tensorflow/bert_zh_L-12_H-768_A-12/4", host.saved_model)
    assert host.fetch(model=encoder).preprocessor is None
    files = {"saved_model.pb": b"tokenizer"}
    web.add_model("/hub/tensorflow/bert_zh_preprocess/3", write_files(host.root / "p", files))
    assert read_files(host.fetch(model=encoder).preprocessor) == files
    assert host.fetch(model=encoder, preprocessor=host.saved_model).preprocessor == host.saved_model
    host.error("model_not_found", preprocessor=f"{web.url}/missing")
