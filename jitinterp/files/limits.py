"""What a file may hold. A limit may be raised but never lowered, or old files would not load."""

from ..errors import FormatError

MESSAGE_BYTES = 1 << 28  # the elements of tensors are outside the message
ARRAY_BYTES = 1 << 48  # of a tensor or a declared type, leaving out empty axes
TENSORS = 1 << 20
NODES = 1 << 20
GRAPHS = 1 << 16
STAGES = 1 << 10
GRAPH_DEPTH = 32
TUPLE_DEPTH = 12
DIVISION_DEPTH = 12
TERMS = 64  # of a dimension
FACTORS = 256  # of a dimension, with those inside its divisions
SHAPE_FACTORS = 1 << 16  # of the product of a shape's dimensions, multiplied out
SYMBOL_LENGTH = 256
TEXT_LENGTH = 1 << 16
STEP_DEPTH = 32
CHILDREN = 1 << 16  # the steps and nets of a plan, counting each use and each instance
NET_OPS = 1 << 14
PLAN_NAMES = 1 << 22  # ops, their inputs and their outputs, counting each use of a net
BLOB_DEPTH = 32
BLOB_VALUES = 1 << 20  # of a workspace, with those inside tuples, lists and dicts


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise FormatError(complaint)


def within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise FormatError(f"it is past the limit of {limit:,} {what}")


def short_text(text: str) -> str:
    within(len(text), TEXT_LENGTH, "characters in a name or a text")
    return text
