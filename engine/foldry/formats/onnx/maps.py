"""Map types, which `onnx_ir` lacks, travel through it as opaque types that spell them out."""

from collections.abc import Iterator

from onnx import GraphProto, TypeProto

from foldry.formats.onnx.walk import Body

_DOMAIN = "foldry.map"


def hide_maps(body: Body) -> None:
    for type in _element_types(body):
        if type.HasField("map_type"):
            spelling = type.map_type.SerializeToString().hex()
            type.opaque_type.domain, type.opaque_type.name = _DOMAIN, spelling


def reveal_maps(body: Body) -> None:
    for type in _element_types(body):
        if type.HasField("opaque_type") and type.opaque_type.domain == _DOMAIN:
            type.map_type.CopyFrom(TypeProto.Map.FromString(bytes.fromhex(type.opaque_type.name)))


def _element_types(body: Body) -> Iterator[TypeProto]:
    interface = (*body.input, *body.output) if isinstance(body, GraphProto) else ()
    for value in (*interface, *body.value_info):
        type = value.type
        while (kind := type.WhichOneof("value")) in ("sequence_type", "optional_type"):
            type = getattr(type, kind).elem_type
        yield type
