"""Decode Protobuf messages into plain fields, with the descriptors that their MCAP file contains."""

import functools
from collections.abc import Callable
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, duration_pb2, message_factory, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor import FieldDescriptor

from simgate.errors import InputError, describe_error
from simgate.fleet.logs.flattening import NamedCode

_WELL_KNOWN_FILES = {
    module.DESCRIPTOR.name: module.DESCRIPTOR for module in (duration_pb2, timestamp_pb2, wrappers_pb2)
}
"""Some writers leave these out of a file's descriptors."""
_STAMP_FIELDS = ("timestamp", "stamp")


@functools.lru_cache(maxsize=256)
def make_protobuf_decoder(type_name: str, descriptors: bytes) -> Callable[[bytes | memoryview], dict[str, Any]]:
    """Return a function that decodes messages of a type. `descriptors` is a serialized FileDescriptorSet."""
    try:
        pool = _build_pool(descriptors)
        message_class = message_factory.GetMessageClass(pool.FindMessageTypeByName(type_name))
    except Exception as error:  # The library raises many kinds.
        reason = describe_error(error)[:200]
        raise InputError(f"the file's Protobuf descriptors do not define {type_name} ({reason})") from error

    def decode(data: bytes | memoryview) -> dict[str, Any]:
        fields = _plain_fields(message_class.FromString(bytes(data)))
        _add_ros_stamp(fields)
        return fields

    return decode


def _build_pool(descriptors: bytes) -> Any:
    """Return a pool of the file's own types. The files may come in any order, so each is added after its imports."""
    waiting = {file.name: file for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file}
    own_names = list(waiting)
    for name, descriptor in _WELL_KNOWN_FILES.items():
        waiting.setdefault(name, descriptor_pb2.FileDescriptorProto.FromString(descriptor.serialized_pb))
    pool = descriptor_pool.DescriptorPool()

    def add(name: str) -> None:
        file = waiting.pop(name, None)
        if file is not None:
            for imported in file.dependency:
                add(imported)
            pool.Add(file)

    for name in own_names:
        add(name)
    return pool


def _plain_fields(message: Any) -> dict[str, Any]:
    """Return a message's fields by name, without its bytes and the optional fields that are not set.

    `MessageToDict` would turn 64-bit numbers and times into text, and would give an enum's name or its number alone.
    """
    fields: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        if field.type == FieldDescriptor.TYPE_BYTES or (field.has_presence and not message.HasField(field.name)):
            continue
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            value_field = field.message_type.fields_by_name["value"]
            fields[field.name] = {str(key): _plain_value(value_field, value[key]) for key in sorted(value)}
        elif field.is_repeated:
            fields[field.name] = [_plain_value(field, item) for item in value]
        else:
            fields[field.name] = _plain_value(field, value)
    return fields


def _plain_value(field: Any, value: Any) -> object:
    if field.message_type:
        return _plain_fields(value)
    if field.enum_type and value in field.enum_type.values_by_number:
        return NamedCode(value, field.enum_type.values_by_number[value].name)
    return value


def _add_ros_stamp(fields: dict[str, Any]) -> None:
    """Copy a message's own time, which may be in its header, to where a ROS message has it."""
    for parent in (fields, fields.get("header")):
        for name in _STAMP_FIELDS:
            stamp = parent.get(name) if isinstance(parent, dict) else None
            if isinstance(stamp, dict) and stamp.keys() == {"seconds", "nanos"}:
                fields["header"] = {"stamp": {"sec": stamp["seconds"], "nanosec": stamp["nanos"]}}
                return
