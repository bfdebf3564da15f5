"""Turns the control service's replies into plain values.

Protobuf's own JSON leaves out what is absent, and spells 64-bit counts as strings.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from fogward_agent.control import Answer

_Convert = Callable[[Any], Any]
_FLOATS = FieldDescriptor.TYPE_DOUBLE, FieldDescriptor.TYPE_FLOAT


def as_answer(message: Message) -> Answer:
    """Returns every field of a message, with None for an absent one, and floats to three places."""
    return _converter(message.DESCRIPTOR)(message)


@cache
def _converter(kind: Descriptor) -> Callable[[Message], Answer]:
    """Looks at a kind of message once, as a large site's reply has tens of thousands of them."""
    fields = {each: (each.name, _field_converter(each)) for each in kind.fields}
    unset = {each.name: None if each.has_presence else each.default_value for each in kind.fields}
    lists = [each.name for each in kind.fields if each.is_repeated]

    def convert(message: Message) -> Answer:
        answer = unset.copy()
        for name in lists:
            answer[name] = []
        for field, value in message.ListFields():
            name, plain = fields[field]
            answer[name] = plain(value) if plain else value
        return answer

    return convert


def _field_converter(field: FieldDescriptor) -> _Convert | None:
    """Returns None for a field that is plain already."""
    plain: _Convert | None = None
    if field.message_type:
        plain = _converter(field.message_type)
    elif field.type in _FLOATS:
        plain = partial(round, ndigits=3)
    if not field.is_repeated:
        return plain
    # A slice is a list, and is made in one step.
    return (lambda items: list(map(plain, items[:]))) if plain else (lambda items: items[:])
