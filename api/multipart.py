"""The `file` field of a multipart form, as it arrives.

Starlette's own parser would first spool the whole of it to the system's temporary folder.
"""

from typing import Self

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from hubtune.errors import ErrorCode, Refusal


class FormFile:
    @classmethod
    def of(cls, content_type: str | None) -> Self | None:
        """None if the body is not a form."""
        kind, options = parse_options_header(content_type)
        if kind.lower() != b"multipart/form-data":
            return None
        try:
            return cls(options[b"boundary"])
        except (KeyError, FormParserError):
            raise _refusal("The form's Content-Type has no usable boundary.") from None

    def __init__(self, boundary: bytes) -> None:
        self._header = bytearray()
        self._header_value = bytearray()
        self._content = bytearray()
        self._filename: str | None = None
        self._in_file = False
        self._ended = False
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._header_value.extend(
                    data[start:end]
                ),
                "on_header_end": self._end_header,
                "on_part_data": self._take,
                "on_part_end": self._end_part,
                "on_end": self._end_form,
            },
        )

    def feed(self, chunk: bytes) -> bytes:
        """The file's bytes among this chunk of the body."""
        self._content.clear()
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            raise _refusal(f"The form is malformed: {error}.") from error
        return bytes(self._content)

    def finish(self) -> str:
        """The file's name, once the body has ended."""
        if not self._ended:
            raise _refusal("The form breaks off before its end.")
        if self._filename is None:
            raise _refusal("The form has no `file` field.")
        return self._filename

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            _, options = parse_options_header(bytes(self._header_value))
            if options.get(b"name") == b"file":
                if self._filename is not None:
                    raise _refusal("The form has several files. Put them in one archive.")
                self._filename = options.get(b"filename", b"").decode(errors="replace")
                self._in_file = True
        self._header.clear()
        self._header_value.clear()

    def _take(self, data: bytes, start: int, end: int) -> None:
        if self._in_file:
            self._content += data[start:end]

    def _end_part(self) -> None:
        self._in_file = False

    def _end_form(self) -> None:
        self._ended = True


def _refusal(message: str) -> Refusal:
    return Refusal(
        ErrorCode.INVALID_REQUEST,
        message,
        param="file",
        hint="Send one file, as `curl -F file=@train.csv` does.",
    )
