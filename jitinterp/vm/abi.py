"""What native code assumes about CPython and NumPy, and the check that it holds here."""

import ctypes
import sys
import sysconfig
from collections.abc import Callable
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import DType

from ..ops.pointwise import usual_spelling

# Word offsets into objects.
OBJECT_REFERENCES = 0
OBJECT_TYPE = 1
OBJECT_SIZE = 2  # of a list or a tuple
SCALAR_VALUE = 2  # of a float, a complex or a NumPy scalar
LIST_ITEMS = 3
CELL_CONTENTS = 2
FUNCTION_CODE = 6
DICT_VERSION = 3
DICT_SPLIT_VALUES = 5  # 0 unless the dict holds an instance's attributes
ARRAY_DATA = 2
ARRAY_RANK = 3
ARRAY_SHAPE = 4
ARRAY_STRIDES = 5
ARRAY_DTYPE = 7
ARRAY_FLAGS = 8
ERRSTATE_MODES = 0  # an int with three bits for each kind of error

WORD_BYTES = 8
C_CONTIGUOUS = 0x1
ALIGNED = 0x100
WRITEABLE = 0x400
MODE_BITS = 3
MODE_WARN = 1
PY_EQ = 2
FASTCALL_WITH_KEYWORDS = 0x82
ARGUMENT_COUNT_MASK = (1 << 63) - 1  # vectorcall keeps a flag in the top bit

# An immortal object's count is negative as a C int, and must not change.
HAS_IMMORTALS = sys.version_info >= (3, 12)
# Every change to a dict gives it a version that no dict has had (PEP 509). Split dicts are left
# out: an attribute can be stored without going through the dict.
HAS_DICT_VERSIONS = sys.version_info < (3, 14)

_PYTHON_FUNCTIONS = """
    Py_IncRef Py_DecRef PyDict_GetItem PyDict_Keys PyList_GetItem PyTuple_GetItem PyTuple_New
    PyTuple_SetItem PyObject_GenericGetAttr _PyType_Lookup PyCell_Get PyFunction_GetCode
    PyObject_RichCompareBool PyObject_Call PyObject_Vectorcall PyErr_Clear PyErr_Occurred
    PyErr_ExceptionMatches PyLong_AsLongLongAndOverflow PyContextVar_Get PyCapsule_GetPointer
    PyCapsule_GetName PyEval_SaveThread PyEval_RestoreThread PyThread_allocate_lock
    PyThread_acquire_lock PyThread_acquire_lock_timed PyThread_release_lock
    PyThread_start_new_thread PyContextVar_Set PyContextVar_Reset PyErr_CheckSignals
    PyErr_Fetch PyErr_Restore PyMethod_New _PyObject_New PyObject_IsTrue PyLong_FromLongLong
    PyMem_RawMalloc PyMem_RawFree PyNumber_Add PyNumber_Subtract
""".split()  # noqa: SIM905

# Places in NumPy's C API tables, which are stable.
_ARRAY_API = {"PyArray_Scalar": 60, "PyArray_NewCopy": 85, "PyArray_NewFromDescr": 94}
_ARRAY_API |= {"PyArray_SetBaseObject": 282}
_FUNCTIONS_OF, _FIRST_SORT = 365, 33  # a dtype's `PyArray_ArrFuncs`, and a place in those
_UFUNC_API = {"PyUFunc_clearfperr": 27, "PyUFunc_getfperr": 28}

_core: Any = np._core  # type: ignore[attr-defined]
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _word(address: int, index: int) -> int:
    return ctypes.c_int64.from_address(address + WORD_BYTES * index).value


def _int(address: int, index: int) -> int:
    return ctypes.c_int.from_address(address + WORD_BYTES * index).value


def errstate_setting() -> object:
    """The immutable object that holds the current `np.errstate`."""
    return _core.umath._extobj_contextvar.get()


def symbols() -> dict[str, int]:
    """The addresses that native code refers to by name."""
    found = {
        name: ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0
        for name in _PYTHON_FUNCTIONS
    }
    c_library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    for name in ("fegetenv", "fesetenv"):
        found[name] = ctypes.cast(c_library[name], ctypes.c_void_p).value or 0
    module = _core._multiarray_umath
    for capsule, places in ((module._ARRAY_API, _ARRAY_API), (module._UFUNC_API, _UFUNC_API)):
        table = _capsule_pointer(capsule, None)
        found |= {name: _word(table, place) for name, place in places.items()}
    objects: dict[str, object]
    objects = {"None": None, "ndarray": np.ndarray, "int": int, "Exception": Exception}
    objects |= {"uint8": np.dtype(np.uint8), "errstate": _core.umath._extobj_contextvar}
    return found | {name: id(item) for name, item in objects.items()}


def sort_function(dtype: DType, *, gives_indices: bool, is_stable: bool) -> int:
    """The address of NumPy's `sort(items, n, 0)` or `argsort(items, indices, n, 0)`, or 0."""
    table = _capsule_pointer(_core._multiarray_umath._ARRAY_API, None)
    functions_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(_word(table, _FUNCTIONS_OF))
    return _word(functions_of(dtype), _FIRST_SORT + 3 * gives_indices + 2 * is_stable)


class InnerLoop(NamedTuple):
    """One of NumPy's own strided loops."""

    function: int
    context: int
    auxiliary: int
    needs_gil: bool
    owner: object


def inner_loop(ufunc: Any, dtypes: tuple[DType, ...]) -> InnerLoop:
    resolved, capsule = ufunc._resolve_dtypes_and_context(dtypes)
    if resolved != dtypes:
        resolved, capsule = ufunc._resolve_dtypes_and_context(usual_spelling(dtypes))
    if resolved != dtypes:
        raise TypeError(f"{ufunc.__name__} has no loop for {dtypes}")
    ufunc._get_strided_loop(capsule)
    info = _capsule_pointer(capsule, b"numpy_1.24_ufunc_call_info")
    needs_gil = ctypes.c_bool.from_address(info + 3 * WORD_BYTES).value
    return InnerLoop(_word(info, 0), _word(info, 1), _word(info, 2), needs_gil, capsule)


def word_address(item: object, index: int) -> int:
    return id(item) + WORD_BYTES * index


def _counts_references() -> bool:
    item = object()
    before, holders = _word(id(item), OBJECT_REFERENCES), [item] * 3
    counted = _word(id(item), OBJECT_REFERENCES) == before + len(holders)
    return counted and (_int(id(None), OBJECT_REFERENCES) < 0) == HAS_IMMORTALS


def _versions_dicts() -> bool:
    names, other = {"a": 1}, {"a": 1}
    versions = {_word(id(names), DICT_VERSION), _word(id(other), DICT_VERSION)}
    for change in ({"a": 2}, {"b": 1}):
        names.update(change)
        versions.add(_word(id(names), DICT_VERSION))
    del names["a"]
    versions.add(_word(id(names), DICT_VERSION))
    return len(versions - {0}) == 5 and _word(id(names), DICT_SPLIT_VALUES) == 0


def check_layouts() -> None:
    """Raise RuntimeError, naming the object, unless the offsets above are right."""
    if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise RuntimeError("it needs CPython with the GIL")
    if ctypes.sizeof(ctypes.c_void_p) != WORD_BYTES or sys.byteorder != "little":
        raise RuntimeError("it needs a 64-bit, little-endian machine")
    array, items, pair = np.zeros((3, 5))[:, ::2], [None, 1], (1, 2)
    numbers: list[Any] = [1.5, np.float64(1.5), 1.5 + 0j, np.complex128(1.5)]
    at, cell = id(array), CellType(array)
    with np.errstate(divide="ignore", over="warn", under="raise", invalid="ignore"):
        setting = errstate_setting()
    # Each test follows a pointer only after the words around it have proved to be as expected.
    tests: dict[str, Callable[[], bool]] = {
        "an object": lambda: _word(at, OBJECT_TYPE) == id(np.ndarray),
        "a reference count": _counts_references,
        "a dict": lambda: not HAS_DICT_VERSIONS or _versions_dicts(),
        "a cell": lambda: _word(id(cell), CELL_CONTENTS) == at,
        "a function": lambda: _word(id(symbols), FUNCTION_CODE) == id(symbols.__code__),
        "a tuple": lambda: _word(id(pair), OBJECT_SIZE) == 2,
        "a list": lambda: (
            _word(id(items), OBJECT_SIZE) == 2
            and _word(_word(id(items), LIST_ITEMS), 0) == id(None)
        ),
        "a scalar": lambda: all(_word(id(n), SCALAR_VALUE) == 0x3FF8 << 48 for n in numbers),
        "an array": lambda: (
            _word(at, ARRAY_DATA) == array.ctypes.data
            and (_int(at, ARRAY_RANK), _word(at, ARRAY_DTYPE)) == (2, id(array.dtype))
            and _int(at, ARRAY_FLAGS) & (ALIGNED | WRITEABLE) == ALIGNED | WRITEABLE
            and (_word(_word(at, ARRAY_SHAPE), 1), _word(_word(at, ARRAY_STRIDES), 1)) == (3, 16)
        ),
        "np.errstate": lambda: (
            _int(_capsule_pointer(setting, b"numpy.ufunc.extobj"), ERRSTATE_MODES)
            == MODE_WARN << MODE_BITS | 2 << 2 * MODE_BITS
        ),
        "an inner loop": lambda: inner_loop(np.add, (array.dtype,) * 3).function != 0,
    }
    for name, test in tests.items():
        if not test():
            raise RuntimeError(f"{name} is not laid out as expected")
