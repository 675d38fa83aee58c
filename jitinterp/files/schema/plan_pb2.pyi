from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Plan(_message.Message):
    __slots__ = ("name", "nets", "steps", "children")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NETS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    CHILDREN_FIELD_NUMBER: _ClassVar[int]
    name: str
    nets: _containers.RepeatedCompositeFieldContainer[Net]
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    children: _containers.RepeatedCompositeFieldContainer[Child]
    def __init__(self, name: _Optional[str] = ..., nets: _Optional[_Iterable[_Union[Net, _Mapping]]] = ..., steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., children: _Optional[_Iterable[_Union[Child, _Mapping]]] = ...) -> None: ...

class Child(_message.Message):
    __slots__ = ("net", "step")
    NET_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    net: int
    step: int
    def __init__(self, net: _Optional[int] = ..., step: _Optional[int] = ...) -> None: ...

class Net(_message.Message):
    __slots__ = ("name", "type", "ops")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    ops: _containers.RepeatedCompositeFieldContainer[Op]
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., ops: _Optional[_Iterable[_Union[Op, _Mapping]]] = ...) -> None: ...

class Op(_message.Message):
    __slots__ = ("name", "graph", "inputs", "outputs")
    NAME_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    graph: int
    inputs: _containers.RepeatedScalarFieldContainer[str]
    outputs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., graph: _Optional[int] = ..., inputs: _Optional[_Iterable[str]] = ..., outputs: _Optional[_Iterable[str]] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("children", "name", "num_iter", "should_stop_blob", "only_once", "concurrent_substeps", "num_concurrent_instances", "create_workspace", "run_every_ms")
    CHILDREN_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NUM_ITER_FIELD_NUMBER: _ClassVar[int]
    SHOULD_STOP_BLOB_FIELD_NUMBER: _ClassVar[int]
    ONLY_ONCE_FIELD_NUMBER: _ClassVar[int]
    CONCURRENT_SUBSTEPS_FIELD_NUMBER: _ClassVar[int]
    NUM_CONCURRENT_INSTANCES_FIELD_NUMBER: _ClassVar[int]
    CREATE_WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    RUN_EVERY_MS_FIELD_NUMBER: _ClassVar[int]
    children: _containers.RepeatedCompositeFieldContainer[Child]
    name: str
    num_iter: int
    should_stop_blob: str
    only_once: bool
    concurrent_substeps: bool
    num_concurrent_instances: int
    create_workspace: bool
    run_every_ms: float
    def __init__(self, children: _Optional[_Iterable[_Union[Child, _Mapping]]] = ..., name: _Optional[str] = ..., num_iter: _Optional[int] = ..., should_stop_blob: _Optional[str] = ..., only_once: bool = ..., concurrent_substeps: bool = ..., num_concurrent_instances: _Optional[int] = ..., create_workspace: bool = ..., run_every_ms: _Optional[float] = ...) -> None: ...
