"""Generated requests, good and bad, get no 5xx and no reply that breaks the OpenAPI schema."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.api.service import TOKEN, Service, settings_in
from tests.support.store_calls import StoreCalls

CHECKS = """not_a_server_error status_code_conformance content_type_conformance
    response_headers_conformance response_schema_conformance"""


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("phases", "examples"),
    [("examples,fuzzing", 10), pytest.param("coverage,fuzzing", 60, marks=pytest.mark.full)],
)
def test_generated_requests(tmp_path, postgres_server, phases, examples):
    settings = settings_in(tmp_path / "home", database_url=postgres_server.new_database())
    with closing(Service(settings)) as service:
        # With no scheduler no webhook is sent, whatever URL is made up.
        service.app.state.services.scheduler.stop()
        service.app.state.services.scheduler.wake = lambda: None
        StoreCalls(service.database, settings).register("host-a", 2)
        service.move(job := service.submit(), "queued", "running")
        service.measure(job, "train", "loss", {1: 0.5, 2: 0.25})
        service.log(job, "A line.")
        service.succeed(job)
        # Reads get a real job. Writes keep their made-up ids, so it stays, and stays ended.
        (tmp_path / "schemathesis.toml").write_text(
            f'[[operations]]\ninclude-method = "GET"\nparameters = {{ "path.job_id" = "{job}" }}\n'
            # No worker answers here, which is rightly a 503. So it gets a job with no model.
            '[[operations]]\ninclude-path = "/jobs/{job_id}/predict"\n'
            f'parameters = {{ "path.job_id" = "{service.submit()}" }}\n'
        )
        command = [Path(sys.executable).with_name("schemathesis"), "run"]
        command += [f"{service.url}/openapi.json", f"--header=Authorization: Bearer {TOKEN}"]
        command += [f"--checks={','.join(CHECKS.split())}", f"--phases={phases}", "--seed=0"]
        command += [f"--max-examples={examples}", "--generation-database=none", "--no-color"]
        command += ["--suppress-health-check=all", "--request-timeout=60"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
