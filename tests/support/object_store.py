"""A real S3-compatible server, SeaweedFS, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import botocore.config
import botocore.session
import pytest

ACCESS_KEY = "hubtune-test"
SECRET_KEY = "hubtune-test-secret"
PUBLIC_BUCKET = "public"


@dataclass
class ObjectStore:
    url: str
    client: object
    """botocore's."""

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def new_bucket(self, name=None):
        name = name or f"bucket-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return f"s3://{name}"

    def put(self, uri, content):
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        self.client.put_object(Bucket=bucket, Key=key, Body=content)
        return uri


@contextmanager
def running_object_store(folder, address="127.0.0.1"):
    """Anyone may read `PUBLIC_BUCKET`; the rest needs the keys in `environment`."""
    program = shutil.which("weed")
    if program is None:
        end = pytest.fail if os.environ.get("HUBTUNE_TEST_REQUIRE_SERVERS") == "1" else pytest.skip
        end("SeaweedFS's `weed` is not on PATH: conda install -c conda-forge seaweedfs")
    identities = [
        {
            "name": "tests",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List"],
        },
        {"name": "anonymous", "actions": [f"Read:{PUBLIC_BUCKET}", f"List:{PUBLIC_BUCKET}"]},
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    parts = ("master", "volume", "filer", "s3")
    ports = _free_ports([f"{part}.port{grpc}" for part in parts for grpc in ("", ".grpc")])
    command = [
        *(program, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"),
        *("-volume.max=500", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock"),
        *("-s3", f"-s3.ip.bind={address}", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        "-s3.localSocket=s3.sock",
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    url = f"http://{address}:{ports['s3.port']}"
    client = botocore.session.Session().create_client(
        "s3",
        region_name="us-east-1",
        endpoint_url=url,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
        config=botocore.config.Config(retries={"max_attempts": 0}, proxies={}),
    )
    log = folder / "weed.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as server,
    ):
        try:
            _wait_until_listening((address, ports["s3.port"]), server, log)
            store = ObjectStore(url, client)
            store.new_bucket(PUBLIC_BUCKET)
            yield store
        finally:
            client.close()
            server.kill()


def _free_ports(names):
    with ExitStack() as stack:
        return {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in names
        }


def _wait_until_listening(address, server, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(address) == 0:
                return
        time.sleep(0.1)
    pytest.fail(f"SeaweedFS did not start:\n{log.read_text()[-3000:]}")
