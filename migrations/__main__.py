"""`hubtune db upgrade`."""

import sys
from contextlib import closing

from hubtune.errors import HubtuneError
from hubtune.settings import Settings
from hubtune.store.sql.database import Database
from hubtune.store.sql.schema import upgrade


def main() -> None:
    try:
        patient = Settings(database_timeout_seconds=24 * 3600)  # A migration may rewrite a table.
        with closing(Database(patient)) as database:
            upgrade(database)
    except HubtuneError as error:
        cause = getattr(error.__cause__, "orig", None)
        sys.exit(error.with_code() + (f"\n{cause}" if cause else ""))


if __name__ == "__main__":
    main()
