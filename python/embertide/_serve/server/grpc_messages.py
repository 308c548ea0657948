"""The Open Inference Protocol's messages, with the fields that the server reads or writes.

They are built at run time, so they suit any release of protobuf, and in a pool of their own, so a
client's may be in the same process.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PACKAGE = "inference"

# A field is its number, type and name. A star makes it repeated.
_MESSAGES = {
    "Model": "1 string name, 2 string version",
    "Health": "1 bool good",
    "ServerMetadata": "1 string name, 2 string version, 3 *string extensions",
    "TensorMetadata": "1 string name, 2 string datatype, 3 *int64 shape",
    "ModelMetadata": "1 string name, 2 *string versions, 3 string platform, "
    "4 *TensorMetadata inputs, 5 *TensorMetadata outputs",
    "Contents": "1 *bool BOOL, 2 *int32 INT, 3 *int64 INT64, 4 *uint32 UINT, 5 *uint64 UINT64, "
    "6 *float FP32, 7 *double FP64, 8 *bytes BYTES",
    "Tensor": "1 string name, 2 string datatype, 3 *int64 shape, 5 Contents contents",
    "Parameter": "1 string key",
    "Wanted": "1 string name, 2 *Parameter parameters",
    "InferRequest": "1 string name, 2 string version, 3 string id, 5 *Tensor inputs, "
    "6 *Wanted outputs, 7 *bytes raw",
    "InferResponse": "1 string name, 2 string version, 3 string id, 5 *Tensor outputs, "
    "6 *bytes raw",
}


def message_types() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="served.proto", package=PACKAGE, syntax="proto3")
    for message, fields in _MESSAGES.items():
        added = file.message_type.add(name=message)
        for number, kind, name in map(str.split, fields.split(",")):
            label = "LABEL_REPEATED" if kind.startswith("*") else "LABEL_OPTIONAL"
            if (kind := kind.lstrip("*")) in _MESSAGES:
                typed = {"type": "TYPE_MESSAGE", "type_name": f".{PACKAGE}.{kind}"}
            else:
                typed = {"type": f"TYPE_{kind.upper()}"}
            added.field.add(name=name, number=int(number), label=label, **typed)
    built = message_factory.GetMessages([file], pool=descriptor_pool.DescriptorPool())
    return {name: built[f"{PACKAGE}.{name}"] for name in _MESSAGES}
