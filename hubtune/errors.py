"""The errors that the server, the trainer and the SDK share.

HubtuneError
├── Refusal         the request or the job's input is wrong; trying again cannot help
├── Unauthorized    no key, or an unknown one
├── Forbidden
├── NotFound
├── Conflict        the job's state does not allow it
├── Unavailable     a service or host is away; trying again may help
└── JobFailed       raised by `job.wait()`
"""

from enum import StrEnum, auto
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel


class ErrorCode(StrEnum):
    # Requests
    INVALID_REQUEST = auto()
    UNAUTHORIZED = auto()
    FORBIDDEN = auto()
    NOT_FOUND = auto()
    INVALID_STATE = auto()
    IDEMPOTENCY_CONFLICT = auto()
    LIMIT_EXCEEDED = auto()
    UNAVAILABLE = auto()
    INVALID_INSTANCE = auto()
    # Fetching
    INVALID_URI = auto()
    PATH_NOT_ALLOWED = auto()
    HOST_NOT_ALLOWED = auto()
    ACCESS_DENIED = auto()
    DOWNLOAD_FAILED = auto()
    INVALID_ARCHIVE = auto()
    # Models
    MODEL_NOT_FOUND = auto()
    INVALID_MODEL = auto()
    MODEL_NOT_ALLOWED = auto()
    UNSAFE_MODEL = auto()
    UNSUPPORTED_ARCHITECTURE = auto()
    UNSUPPORTED_TASK = auto()
    NOT_TUNABLE = auto()
    INVALID_HYPERPARAMETER = auto()
    # Data sets
    DATASET_NOT_FOUND = auto()
    INVALID_DATASET = auto()
    INVALID_ENCODING = auto()
    INVALID_COLUMNS = auto()
    INVALID_LABELS = auto()
    TOO_FEW_CLASSES = auto()
    TOO_FEW_EXAMPLES = auto()
    TOO_MANY_SKIPPED = auto()
    # Running
    NON_FINITE_LOSS = auto()
    EXPORT_MISMATCH = auto()
    OUT_OF_MEMORY = auto()
    TIMED_OUT = auto()
    STORAGE_FAILED = auto()
    CHECKSUM_MISMATCH = auto()
    PEER_LOST = auto()
    TRAINER_FAILED = auto()
    TOO_MANY_ATTEMPTS = auto()
    CANCELLED = auto()
    # Operating
    INVALID_SETTING = auto()
    UNKNOWN_SCHEMA = auto()
    MISSING_EXTRA = auto()
    INTERNAL_ERROR = auto()


# A file name that is not UTF-8 leaves lone surrogates, which no answer or column can hold.
_Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="backslashreplace").decode())]


class ErrorInfo(BaseModel):
    """What went wrong, the field that it concerns, and how to put it right."""

    code: str  # An ErrorCode; text, so that an older SDK reads a newer server's codes.
    message: _Text
    param: _Text | None = None
    hint: _Text | None = None


class HubtuneError(Exception):
    def __init__(
        self, code: str, message: str, *, param: str | None = None, hint: str | None = None
    ) -> None:
        super().__init__(f"{message} {hint}" if hint else message)
        self.code = str(code)
        self.message = message
        self.param = param
        self.hint = hint

    def with_code(self) -> str:
        """For a program's last line: the manual lists errors by code."""
        return f"Error ({self.code}): {self}"

    def __reduce__(self) -> tuple[Any, ...]:
        """By default, unpickling would call `__init__` with `args`, which it does not take."""
        return Exception.__new__, (type(self), *self.args), vars(self)

    @classmethod
    def from_info(cls, info: ErrorInfo) -> Self:
        return cls(info.code, info.message, param=info.param, hint=info.hint)

    @property
    def info(self) -> ErrorInfo:
        return ErrorInfo(code=self.code, message=self.message, param=self.param, hint=self.hint)


class Refusal(HubtuneError):
    """The request or the job's input is wrong; trying again cannot help."""


class Unauthorized(HubtuneError):
    """No key, or an unknown one."""


class Forbidden(HubtuneError):
    """The key may not do this."""


class NotFound(HubtuneError):
    """No such job, artifact or worker."""


class Conflict(HubtuneError):
    """The job's state does not allow it."""


class Unavailable(HubtuneError):
    """A service or host is away; trying again may help."""


class JobFailed(HubtuneError):
    """The job ended without a model."""
