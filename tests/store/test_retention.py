from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from hubtune.errors import Conflict
from hubtune.spec import JobSpec
from hubtune.store.files import retention, uploads
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.store.lifecycle import jobs
from hubtune.store.sql.tables import Upload
from tests.support.store_calls import StoreCalls

DIGEST = "a" * 64


def test_an_upload_that_a_job_has_named_lately_does_not_expire(store, store_settings):
    call, week_ago = StoreCalls(store, store_settings), datetime.now(UTC) - timedelta(days=7)
    for name in ("named", "forgotten"):
        call(uploads.add, DIGEST, name, 1, "ana")
    call(lambda session: session.execute(update(Upload).values(used_at=week_ago)))
    spec = JobSpec(model="m", dataset="d", test_dataset=uploads.uri_of(DIGEST, "named"))
    call(jobs.cancel, call(jobs.create, spec, owner="ben").id)
    artifacts = ArtifactStore(store_settings.artifact_location)
    retention.expire_uploads(store, artifacts, week_ago + timedelta(days=1))
    assert [upload.name for upload in call.rows(Upload)] == ["named"]


def test_a_job_stays_until_those_that_start_from_it_have_read_it(store, store_settings):
    call, later = StoreCalls(store, store_settings), datetime.now(UTC) + timedelta(days=1)
    call.register("a", 1)
    source = call.queue()
    call.schedule()
    call.end(source)
    heir = call(jobs.create, JobSpec(model=f"job://{source}/", dataset="d"), owner="ben").id
    with pytest.raises(Conflict, match=f"Job {heir} has yet to read"):
        call(jobs.delete, source)
    assert [*retention.expire_jobs(store, later)] == []
    call(jobs.cancel, heir)
    assert {*retention.expire_jobs(store, later)} == {source, heir}
