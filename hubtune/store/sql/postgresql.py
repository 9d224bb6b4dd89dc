"""A PostgreSQL connection on which neither side waits for ever for the other."""

from typing import Any, Self

import psycopg
from psycopg.pq import TransactionStatus


class TimedConnection(psycopg.Connection[Any]):
    """A frozen server's kernel still acknowledges packets, so no TCP timeout notices it."""

    _timeout_seconds: float | None = None

    @classmethod
    def open(cls, timeout_seconds: float, *arguments: Any, **options: Any) -> Self:
        connection = cls.connect(*arguments, **options)
        connection._timeout_seconds = timeout_seconds
        # A process frozen inside a transaction would otherwise hold its locks for ever.
        connection.execute(
            "SELECT set_config('idle_in_transaction_session_timeout', %s, false)",
            [f"{round(timeout_seconds * 1000)}ms"],
        )
        connection.commit()
        return connection

    def wait(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().wait(*arguments, **{"timeout": self._timeout_seconds, **options})
        except psycopg.OperationalError:
            if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
                self.close()  # Its answer may still come, and be taken for the next one's.
            raise
