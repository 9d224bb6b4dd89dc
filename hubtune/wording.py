"""Users' values inside messages: short, and with invisible characters spelled out."""

from collections.abc import Iterable


def quoted(value: object, limit: int = 60) -> str:
    text = str(value)
    return repr(text if len(text) <= limit else f"{text[:limit]}…")


def listed(items: Iterable[str], limit: int = 5) -> str:
    every = list(items)
    more = f" and {len(every) - limit:,} more" if len(every) > limit else ""
    return ", ".join(every[:limit]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'x')) else 's'}"
