import hashlib
import random
from contextlib import closing

import pytest
from s3fs import S3FileSystem

from hubtune.store.sql import tables
from tests.api.service import Service, settings_in
from tests.support.object_store import running_object_store

CONTENT = random.Random(0).randbytes(2_500_000)  # Several chunks.
SIZE = len(CONTENT)
ETAG = f'"{hashlib.sha256(CONTENT).hexdigest()}"'


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.full)])
def api(request, tmp_path, monkeypatch):
    if request.param == "folder":
        yield request.getfixturevalue("service")
        return
    with running_object_store(tmp_path) as store:
        for name, value in store.environment.items():
            monkeypatch.setenv(name, value)
        settings = settings_in(tmp_path / "home", artifact_url=store.new_bucket())
        with closing(Service(settings)) as started:
            yield started
    S3FileSystem.clear_instance_cache()  # It would keep this server's address.


def test_a_download_honours_ranges(api, tmp_path):
    job, name = api.submit(), 'a "page".html'
    (tmp_path / "file").write_bytes(CONTENT)
    stored = api.artifacts.put(f"jobs/{job}/file", tmp_path / "file")
    with api.database.write() as session:
        session.add(tables.Artifact(job_id=job, name=name, **vars(stored)))
    path = f"/jobs/{job}/artifacts/{name}"

    for wanted, start, stop in [
        ("0-0", 0, 1),
        ("7-", 7, SIZE),
        ("1000000-2200000", 1_000_000, 2_200_001),
        (f"{SIZE - 1}-{SIZE + 9}", SIZE - 1, SIZE),
        ("-10", SIZE - 10, SIZE),
        (f"-{SIZE + 1}", 0, SIZE),
    ]:
        reply = api.http.get(path, headers={"Range": f"bytes={wanted}", "If-Range": ETAG})
        assert (reply.status_code, reply.content) == (206, CONTENT[start:stop])
        assert reply.headers["Content-Range"] == f"bytes {start}-{stop - 1}/{SIZE}"
    for headers in [
        {"Range": "bytes=7-", "If-Range": '"another file"'},
        *({"Range": each} for each in ("bytes=9-2", "bytes=0-1,5-6", "bytes=-", "lines=1-2")),
    ]:
        reply = api.http.get(path, headers=headers)
        assert (reply.status_code, reply.content) == (200, CONTENT)
    for wanted in (f"{SIZE}-", f"{10**25}-", "-0"):
        reply = api.http.get(path, headers={"Range": f"bytes={wanted}"})
        assert (reply.status_code, reply.headers["Content-Range"]) == (416, f"bytes */{SIZE}")

    for reply in (api.http.get(path), api.http.head(path)):
        assert (reply.headers["ETag"], reply.headers["Content-Length"]) == (ETAG, str(SIZE))
        assert reply.headers["Content-Type"] == "application/octet-stream"
        assert reply.headers["Content-Disposition"].endswith('filename="a%20%22page%22.html"')


def test_an_upload_is_found_by_its_digest_and_name(api):
    path = f"/datasets/{hashlib.sha256(b'a,b').hexdigest()}/my data.csv"
    assert api.http.get(path).status_code == 404
    upload = api.http.post("/datasets", params={"filename": "my data.csv"}, content=b"a,b").json()
    assert api.http.get(path).json() == upload
    assert api.http.get("/datasets/short/data.csv").status_code == 422
