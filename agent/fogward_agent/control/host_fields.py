"""Which fields of a request of the control service name a host."""

from google.protobuf.message import Message

_SUBJECT_FIELDS = "host", "device", "network"
_DESTINATION_FIELDS = "to", "destination"


def subject_field(request: object) -> str | None:
    """The field that says which host a request is about, if it has one that is set."""
    return _text_field(request, _SUBJECT_FIELDS)


def destination_field(request: object) -> str | None:
    return _text_field(request, _DESTINATION_FIELDS)


def _text_field(request: object, names: tuple[str, ...]) -> str | None:
    fields = request.ListFields() if isinstance(request, Message) else ()
    return next((f.name for f, value in fields if f.name in names and isinstance(value, str)), None)
