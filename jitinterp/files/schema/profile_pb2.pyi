from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Profile(_message.Message):
    __slots__ = ("title", "total", "ops", "types", "lines", "peak_bytes", "dropped", "timer_cost", "timeline", "notes", "order", "edges", "critical_path")
    class Stats(_message.Message):
        __slots__ = ("count", "mean", "std", "variance", "minimum", "maximum")
        COUNT_FIELD_NUMBER: _ClassVar[int]
        MEAN_FIELD_NUMBER: _ClassVar[int]
        STD_FIELD_NUMBER: _ClassVar[int]
        VARIANCE_FIELD_NUMBER: _ClassVar[int]
        MINIMUM_FIELD_NUMBER: _ClassVar[int]
        MAXIMUM_FIELD_NUMBER: _ClassVar[int]
        count: int
        mean: float
        std: float
        variance: float
        minimum: float
        maximum: float
        def __init__(self, count: _Optional[int] = ..., mean: _Optional[float] = ..., std: _Optional[float] = ..., variance: _Optional[float] = ..., minimum: _Optional[float] = ..., maximum: _Optional[float] = ...) -> None: ...
    class Share(_message.Message):
        __slots__ = ("file", "line", "share")
        FILE_FIELD_NUMBER: _ClassVar[int]
        LINE_FIELD_NUMBER: _ClassVar[int]
        SHARE_FIELD_NUMBER: _ClassVar[int]
        file: str
        line: int
        share: float
        def __init__(self, file: _Optional[str] = ..., line: _Optional[int] = ..., share: _Optional[float] = ...) -> None: ...
    class Op(_message.Message):
        __slots__ = ("name", "type", "lines", "follows", "time", "start", "end", "calls", "output_bytes", "moved_bytes", "gigabytes_per_second", "threads")
        NAME_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        LINES_FIELD_NUMBER: _ClassVar[int]
        FOLLOWS_FIELD_NUMBER: _ClassVar[int]
        TIME_FIELD_NUMBER: _ClassVar[int]
        START_FIELD_NUMBER: _ClassVar[int]
        END_FIELD_NUMBER: _ClassVar[int]
        CALLS_FIELD_NUMBER: _ClassVar[int]
        OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
        MOVED_BYTES_FIELD_NUMBER: _ClassVar[int]
        GIGABYTES_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
        THREADS_FIELD_NUMBER: _ClassVar[int]
        name: str
        type: str
        lines: _containers.RepeatedCompositeFieldContainer[Profile.Share]
        follows: _containers.RepeatedScalarFieldContainer[int]
        time: Profile.Stats
        start: Profile.Stats
        end: Profile.Stats
        calls: Profile.Stats
        output_bytes: Profile.Stats
        moved_bytes: Profile.Stats
        gigabytes_per_second: float
        threads: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., lines: _Optional[_Iterable[_Union[Profile.Share, _Mapping]]] = ..., follows: _Optional[_Iterable[int]] = ..., time: _Optional[_Union[Profile.Stats, _Mapping]] = ..., start: _Optional[_Union[Profile.Stats, _Mapping]] = ..., end: _Optional[_Union[Profile.Stats, _Mapping]] = ..., calls: _Optional[_Union[Profile.Stats, _Mapping]] = ..., output_bytes: _Optional[_Union[Profile.Stats, _Mapping]] = ..., moved_bytes: _Optional[_Union[Profile.Stats, _Mapping]] = ..., gigabytes_per_second: _Optional[float] = ..., threads: _Optional[_Iterable[str]] = ...) -> None: ...
    class Type(_message.Message):
        __slots__ = ("name", "ops", "time")
        NAME_FIELD_NUMBER: _ClassVar[int]
        OPS_FIELD_NUMBER: _ClassVar[int]
        TIME_FIELD_NUMBER: _ClassVar[int]
        name: str
        ops: int
        time: Profile.Stats
        def __init__(self, name: _Optional[str] = ..., ops: _Optional[int] = ..., time: _Optional[_Union[Profile.Stats, _Mapping]] = ...) -> None: ...
    class Line(_message.Message):
        __slots__ = ("file", "line", "time", "output_bytes")
        FILE_FIELD_NUMBER: _ClassVar[int]
        LINE_FIELD_NUMBER: _ClassVar[int]
        TIME_FIELD_NUMBER: _ClassVar[int]
        OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
        file: str
        line: int
        time: Profile.Stats
        output_bytes: float
        def __init__(self, file: _Optional[str] = ..., line: _Optional[int] = ..., time: _Optional[_Union[Profile.Stats, _Mapping]] = ..., output_bytes: _Optional[float] = ...) -> None: ...
    class Event(_message.Message):
        __slots__ = ("op", "start", "end", "thread")
        OP_FIELD_NUMBER: _ClassVar[int]
        START_FIELD_NUMBER: _ClassVar[int]
        END_FIELD_NUMBER: _ClassVar[int]
        THREAD_FIELD_NUMBER: _ClassVar[int]
        op: int
        start: float
        end: float
        thread: str
        def __init__(self, op: _Optional[int] = ..., start: _Optional[float] = ..., end: _Optional[float] = ..., thread: _Optional[str] = ...) -> None: ...
    class Edge(_message.Message):
        __slots__ = ("source", "target")
        SOURCE_FIELD_NUMBER: _ClassVar[int]
        TARGET_FIELD_NUMBER: _ClassVar[int]
        source: int
        target: int
        def __init__(self, source: _Optional[int] = ..., target: _Optional[int] = ...) -> None: ...
    TITLE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    PEAK_BYTES_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    TIMER_COST_FIELD_NUMBER: _ClassVar[int]
    TIMELINE_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    EDGES_FIELD_NUMBER: _ClassVar[int]
    CRITICAL_PATH_FIELD_NUMBER: _ClassVar[int]
    title: str
    total: Profile.Stats
    ops: _containers.RepeatedCompositeFieldContainer[Profile.Op]
    types: _containers.RepeatedCompositeFieldContainer[Profile.Type]
    lines: _containers.RepeatedCompositeFieldContainer[Profile.Line]
    peak_bytes: int
    dropped: int
    timer_cost: float
    timeline: _containers.RepeatedCompositeFieldContainer[Profile.Event]
    notes: _containers.RepeatedScalarFieldContainer[str]
    order: _containers.RepeatedScalarFieldContainer[int]
    edges: _containers.RepeatedCompositeFieldContainer[Profile.Edge]
    critical_path: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, title: _Optional[str] = ..., total: _Optional[_Union[Profile.Stats, _Mapping]] = ..., ops: _Optional[_Iterable[_Union[Profile.Op, _Mapping]]] = ..., types: _Optional[_Iterable[_Union[Profile.Type, _Mapping]]] = ..., lines: _Optional[_Iterable[_Union[Profile.Line, _Mapping]]] = ..., peak_bytes: _Optional[int] = ..., dropped: _Optional[int] = ..., timer_cost: _Optional[float] = ..., timeline: _Optional[_Iterable[_Union[Profile.Event, _Mapping]]] = ..., notes: _Optional[_Iterable[str]] = ..., order: _Optional[_Iterable[int]] = ..., edges: _Optional[_Iterable[_Union[Profile.Edge, _Mapping]]] = ..., critical_path: _Optional[_Iterable[int]] = ...) -> None: ...
