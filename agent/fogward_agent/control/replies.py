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
    fields = [(each.name, each.has_presence, _field_converter(each)) for each in kind.fields]

    def convert(message: Message) -> Answer:
        answer: Answer = {}
        for name, is_optional, plain in fields:
            if is_optional and not message.HasField(name):
                answer[name] = None
            elif plain:
                answer[name] = plain(getattr(message, name))
            else:
                answer[name] = getattr(message, name)
        return answer

    return convert


def _field_converter(field: FieldDescriptor) -> _Convert | None:
    """Returns None for a field that is plain already."""
    plain: _Convert | None = None
    if field.message_type:
        plain = as_answer
    elif field.type in _FLOATS:
        plain = partial(round, ndigits=3)
    if not field.is_repeated:
        return plain
    # A slice is a list, and is made in one step.
    return (lambda items: list(map(plain, items[:]))) if plain else (lambda items: items[:])
