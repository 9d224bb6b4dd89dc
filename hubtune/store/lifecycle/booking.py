"""What placement hands to the store. It imports no database, so that placement need not."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Booking:
    """Where one member of an attempt runs."""

    host: str
    address: str = ""
    devices: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()
