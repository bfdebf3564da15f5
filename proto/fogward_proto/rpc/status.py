"""How a gRPC call ends."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Self
from urllib.parse import quote, unquote

_MAX_DETAILS_BYTES = 7000  # other libraries refuse over 8 KiB of headers
_UNQUOTED = bytes(range(ord(" "), ord("~") + 1)).replace(b"%", b"")


class Status(IntEnum):
    """gRPC's status codes."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class RpcError(Exception):
    """A failed call. A server's method raises it to refuse, and the client raises it again.

    At the client, its text may come from outside.
    """

    def __init__(self, status: Status, details: str = "") -> None:
        super().__init__(details or status.name)
        self.status = status

    @classmethod
    def from_trailers(cls, trailers: Mapping[str, str]) -> Self | None:
        """Returns None for a call that went well."""
        try:
            status = Status(int(trailers["grpc-status"]))
        except (KeyError, ValueError):
            return cls(Status.UNKNOWN, "the answer has no status of gRPC")
        return cls(status, unquote(trailers.get("grpc-message", ""))) if status else None

    def trailers(self) -> dict[str, str]:
        details = quote(str(self), _UNQUOTED, errors="backslashreplace")[:_MAX_DETAILS_BYTES]
        return {"grpc-status": str(self.status.value), "grpc-message": details}
