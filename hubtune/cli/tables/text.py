"""The lines of a text file, which may be gzipped."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from hubtune.errors import ErrorCode, Refusal

_UNDECODED = re.compile("[\udc80-\udcff]")


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    """Any line end reads as \\n."""
    try:
        with (
            gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as raw,
            io.TextIOWrapper(raw, encoding, errors="surrogateescape") as text,
        ):
            for number, line in enumerate(text, 1):
                if _UNDECODED.search(line):
                    raise _not_text(path, f"{encoding} text at line {number}")
                yield line.removeprefix("\ufeff") if number == 1 else line
    except LookupError:
        raise Refusal(
            ErrorCode.INVALID_ENCODING, f"There is no text encoding {encoding!r}."
        ) from None
    except UnicodeError:
        raise _not_text(path, f"{encoding} text") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Refusal(ErrorCode.INVALID_DATASET, f"{path} is damaged: {error}.") from error


def _not_text(path: Path, what: str) -> Refusal:
    return Refusal(
        ErrorCode.INVALID_ENCODING,
        f"{path} is not {what}.",
        hint="Save it as UTF-8, or give --encoding, such as cp1252 or utf-16.",
    )
