"""Failures that someone outside the code has to understand."""

from enum import StrEnum
from typing import NamedTuple


class EarshotError(Exception):
    """A failure with a known cause. The command line prints it without a traceback.

    `cause` and `fix` are for people. Code that must tell failures apart reads `code`.
    """

    exit_status = 1

    def __init__(self, cause: str, fix: str = "", code: str = "") -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause, self.fix, self.code = cause, fix, code


class UsageError(EarshotError):
    """A wrong call, setting or input file."""

    exit_status = 2


class Fault(StrEnum):
    """The kinds of failure that a service can have."""

    UNREACHABLE = "unreachable"
    TIMEOUT = "timeout"
    TLS = "tls"
    KEY_REFUSED = "key_refused"
    NO_CREDIT = "no_credit"
    RATE_LIMITED = "rate_limited"
    BAD_REQUEST = "bad_request"
    SERVER_ERROR = "server_error"
    BAD_REPLY = "bad_reply"
    CRASHED = "crashed"


class ServiceError(EarshotError):
    """A recogniser, model or voice failed. The text holds no secret and no control character."""

    def __init__(self, fault: Fault, cause: str, fix: str = "", code: str = "") -> None:
        super().__init__(cause, fix, code or fault.value)
        self.fault = fault


class ProbeResult(NamedTuple):
    """What one real request to a service showed. It has a `code` and a `fix` if it works only in part."""

    text: str
    seconds: float = 0.0
    code: str = ""
    fix: str = ""


class Cancelled(Exception):
    """The work was abandoned on purpose."""
