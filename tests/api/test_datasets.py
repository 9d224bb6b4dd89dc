import hashlib
import random

import httpx2
from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.api.multipart import FormFile


def test_a_form_and_a_raw_body_store_the_same_upload(service):
    content = random.Random(0).randbytes(1_500_000)
    form = service.http.post("/datasets", files={"file": ("a.zip", content)}, data={"other": "x"})
    raw = service.http.post("/datasets", params={"filename": "a.zip"}, content=content)
    digest = hashlib.sha256(content).hexdigest()
    expected = {"uri": f"upload://{digest}/a.zip", "size": len(content), "sha256": digest}
    assert form.json() == raw.json() == expected
    assert service.uploaded(expected["uri"]) == content


def test_a_name_keeps_its_ending_and_loses_its_folders(service):
    for sent, kept in {
        "../../données (1).csv": "données_1_.csv",
        r"C:\Users\me\a#b?.tar.gz": "a_b_.tar.gz",
        "x" * 300 + ".csv": "x" * 196 + ".csv",
    }.items():
        reply = service.http.post("/datasets", params={"filename": sent}, content=b"a,b")
        assert reply.json()["uri"].split("/", 3)[3] == kept


def test_a_bad_upload_is_refused_and_leaves_nothing(service):
    cut_short = {
        "headers": {"Content-Type": "multipart/form-data; boundary=b"},
        "content": b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nabc',
    }
    for request, status, words in [
        ({"content": b"a,b"}, 422, "no file name"),
        ({"files": {"file": ("a.csv", b"")}}, 422, "empty"),
        ({"files": {"data": ("a.csv", b"a")}}, 422, "no `file` field"),
        ({"files": [("file", ("a", b"a")), ("file", ("b", b"b"))]}, 422, "several files"),
        (cut_short, 422, "breaks off"),
        ({"files": {"file": ("a.zip", bytes(4_100_000))}}, 413, "limit"),
    ]:
        reply = service.http.post("/datasets", **request)
        assert reply.status_code == status
        assert words in reply.json()["error"]["message"]
    assert not [*(service.settings.home / "incoming").iterdir()]
    assert not service.artifacts.exists("uploads")


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sampled_from([b"\r\n", b"--", b"a", b"\0"])).map(b"".join), st.integers(1, 40))
def test_a_form_reads_the_same_however_it_is_cut(content, size):
    request = httpx2.Request("POST", "http://127.0.0.1", files={"file": ("é.csv", content)})
    body, form = request.read(), FormFile.of(request.headers["Content-Type"])
    assert b"".join(form.feed(body[at : at + size]) for at in range(0, len(body), size)) == content
    assert form.finish() == "é.csv"
