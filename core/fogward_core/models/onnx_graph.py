"""What an ONNX graph may hold. It is read as bare protobuf, as a gateway has no `onnx` package.

The numbers are those of the fields in onnx.proto.
"""

from functools import cache

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessages

from fogward_core.errors import InputError

MAX_OPERATORS = 20_000

_STANDARD_DOMAINS = b"", b"ai.onnx", b"ai.onnx.ml"
_MODEL_GRAPH, _MODEL_FUNCTIONS = 7, 25
_GRAPH_NODE, _GRAPH_TENSOR, _GRAPH_SPARSE = 1, 5, 15
_NODE_OPERATOR, _NODE_ATTRIBUTE, _NODE_DOMAIN = 4, 5, 7
_ATTRIBUTE_TENSORS, _ATTRIBUTE_GRAPHS, _ATTRIBUTE_SPARSE = (5, 10), (6, 11), (22, 23)
_SPARSE_TENSORS = 1, 2
_TENSOR_EXTERNAL_DATA = 13


def require_self_contained(model: bytes) -> None:
    """Standard operators only, no loop, and no weights in other files."""
    try:
        if _parts(model, _MODEL_FUNCTIONS):
            raise InputError("the graph defines operators of its own: export it with them inlined")
        for graph in _parts(model, _MODEL_GRAPH):
            _check(graph)
    except DecodeError:
        raise InputError("the model's graph is not ONNX") from None


def _check(graph: bytes) -> None:
    nodes = _parts(graph, _GRAPH_NODE)
    if len(nodes) > MAX_OPERATORS:
        raise InputError(f"the graph has {len(nodes):,} operators; the most is {MAX_OPERATORS:,}")
    tensors, sparse = _parts(graph, _GRAPH_TENSOR), _parts(graph, _GRAPH_SPARSE)
    for node in nodes:
        name = b"".join(_parts(node, _NODE_OPERATOR))[:40].decode(errors="replace")
        if any(domain not in _STANDARD_DOMAINS for domain in _parts(node, _NODE_DOMAIN)):
            raise InputError(f"the graph uses the custom operator {name!r}; only ONNX's own run")
        for attribute in _parts(node, _NODE_ATTRIBUTE):
            if _parts(attribute, *_ATTRIBUTE_GRAPHS):
                raise InputError(f"the graph has a loop or branch ({name!r}), which may never end")
            tensors += _parts(attribute, *_ATTRIBUTE_TENSORS)
            sparse += _parts(attribute, *_ATTRIBUTE_SPARSE)
    tensors += [tensor for each in sparse for tensor in _parts(each, *_SPARSE_TENSORS)]
    if any(_parts(tensor, _TENSOR_EXTERNAL_DATA) for tensor in tensors):
        raise InputError("the graph refers to external files: export it with its weights inside")


def _parts(message: bytes, *numbers: int) -> list[bytes]:
    parsed = _reader(numbers).FromString(message)
    return [part for _, parts in parsed.ListFields() for part in parts]


@cache
def _reader(numbers: tuple[int, ...]) -> type[Message]:
    """A message of these fields alone, so that a forest's million others never reach Python."""
    file = FileDescriptorProto(name="parts.proto")
    fields = file.message_type.add(name="Parts").field
    for number in numbers:
        kind, label = FieldDescriptorProto.TYPE_BYTES, FieldDescriptorProto.LABEL_REPEATED
        fields.add(name=f"field_{number}", number=number, type=kind, label=label)
    return GetMessages([file])["Parts"]
