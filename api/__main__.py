"""`python -m hubtune.api`: the API, the dashboard and the scheduler."""

import argparse
import logging
import sys

import uvicorn

from hubtune.errors import HubtuneError
from hubtune.settings import Settings

from .app import create_app


def main() -> None:
    parser = argparse.ArgumentParser(prog="hubtune api")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(asctime)s api %(levelname)s %(message)s", datefmt="%H:%M:%S")
    try:
        app = create_app(Settings())
    except HubtuneError as error:
        sys.exit(f"Error ({error.code}): {error}")
    print(f"The API is starting on {arguments.host}, port {arguments.port}.", file=sys.stderr)
    uvicorn.run(
        app,
        host=arguments.host,
        port=arguments.port,
        log_config=None,
        access_log=False,  # A sign-in link's secret is in its URL.
        timeout_graceful_shutdown=3,  # An open event stream would hold it up for ever.
    )


if __name__ == "__main__":
    main()
