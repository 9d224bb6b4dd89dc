"""`python -m hubtune.api`: the API, the dashboard and the scheduler."""

import argparse
import logging
import sys

import uvicorn

from hubtune import logs
from hubtune.errors import HubtuneError
from hubtune.settings import Settings

from .app import create_app

log = logging.getLogger("hubtune.api")


def main() -> None:
    parser = argparse.ArgumentParser(prog="hubtune api")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    try:
        settings = Settings()
        logs.set_up("api", settings.log_format)
        app = create_app(settings)
    except HubtuneError as error:
        sys.exit(error.with_code())
    log.info("The API is starting on %s, port %d.", arguments.host, arguments.port)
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
