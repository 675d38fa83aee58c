"""CPython's and NumPy's C functions and objects, as compiled code sees them."""

from . import abi
from .language import (
    Words,
    address_at,
    c_function,
    exported,
    inlined,
    load_int,
    local,
)

release = c_function("Py_DecRef")  # accepts 0. Where speed matters, use `decref`
new_object = c_function("_PyObject_New")
add = c_function("PyNumber_Add")
subtract = c_function("PyNumber_Subtract")
new_int = c_function("PyLong_FromLongLong")
allocate = c_function("PyMem_RawMalloc")
free = c_function("PyMem_RawFree")
dict_item = c_function("PyDict_GetItem")
dict_keys = c_function("PyDict_Keys")
list_item = c_function("PyList_GetItem")
tuple_item = c_function("PyTuple_GetItem")
new_tuple = c_function("PyTuple_New")
set_tuple_item = c_function("PyTuple_SetItem")
attribute = c_function("PyObject_GenericGetAttr")
class_attribute = c_function("_PyType_Lookup")
cell_contents = c_function("PyCell_Get")
function_code = c_function("PyFunction_GetCode")
compare = c_function("PyObject_RichCompareBool", returns_int=True)
is_true = c_function("PyObject_IsTrue", returns_int=True)
call = c_function("PyObject_Call")
vectorcall = c_function("PyObject_Vectorcall")
clear_error = c_function("PyErr_Clear")
current_error = c_function("PyErr_Occurred")
error_matches = c_function("PyErr_ExceptionMatches", returns_int=True)
int_value = c_function("PyLong_AsLongLongAndOverflow")
context_get = c_function("PyContextVar_Get")
new_method = c_function("PyMethod_New")
context_set = c_function("PyContextVar_Set")
context_reset = c_function("PyContextVar_Reset")
check_signals = c_function("PyErr_CheckSignals", returns_int=True)
fetch_error = c_function("PyErr_Fetch")
restore_error = c_function("PyErr_Restore")
capsule_pointer = c_function("PyCapsule_GetPointer")
capsule_name = c_function("PyCapsule_GetName")
release_gil = c_function("PyEval_SaveThread")
take_gil = c_function("PyEval_RestoreThread")
new_lock = c_function("PyThread_allocate_lock")
acquire_lock = c_function("PyThread_acquire_lock")
acquire_lock_timed = c_function("PyThread_acquire_lock_timed")
release_lock = c_function("PyThread_release_lock")
start_thread = c_function("PyThread_start_new_thread")

new_scalar = c_function("PyArray_Scalar")
copy_array = c_function("PyArray_NewCopy")
new_array = c_function("PyArray_NewFromDescr")  # takes over the reference to the dtype
set_base = c_function("PyArray_SetBaseObject", returns_int=True)  # and this, to the base
clear_float_flags = c_function("PyUFunc_clearfperr")
float_flags = c_function("PyUFunc_getfperr", returns_int=True)
get_float_mode = c_function("fegetenv", returns_int=True)
set_float_mode = c_function("fesetenv", returns_int=True)

call_kernel = c_function(None)
call_inner_loop = c_function(None, returns_int=True)

none = exported("None")
missing = exported("MISSING")
ndarray_type = exported("ndarray")
int_type = exported("int")
exception_type = exported("Exception")
byte_dtype = exported("uint8")
errstate_variable = exported("errstate")
came_from_handler = exported("came_from_handler")
warnings_names = exported("warnings")
filters_key = exported("filters")
last_filters = exported("last_filters")
read_filters = exported("read_filters")
shared_arena = exported("shared_arena")
thread_pool = exported("pool")


def type_of(item: int) -> int:
    return Words(item)[abi.OBJECT_TYPE]


def list_items(items: int) -> Words:
    return Words(Words(items)[abi.LIST_ITEMS])


def array_data(array: int) -> int:
    return Words(array)[abi.ARRAY_DATA]


def array_int(array: int, field: int) -> int:
    return load_int(address_at(Words(array), field))


def owned(item: int) -> int:
    """Py_NewRef. `item` must not be 0."""
    if not abi.HAS_IMMORTALS or load_int(item) >= 0:
        Words(item)[abi.OBJECT_REFERENCES] += 1
    return item


@inlined
def decref(item: int) -> None:
    """Py_DECREF. `item` must not be 0."""
    count = load_int(item)
    if count > 1:
        Words(item)[abi.OBJECT_REFERENCES] -= 1
    elif not abi.HAS_IMMORTALS or count >= 0:
        release(item)


def equal(a: int, b: int) -> bool:
    if a == b:
        return True
    if a == 0 or b == 0:
        return False
    outcome = compare(a, b, abi.PY_EQ)
    if outcome < 0:
        clear_error()
    return bool(outcome == 1)


def clear_own_error() -> bool:
    """Clear the error and return True, unless it is a Ctrl-C, a timeout or the like."""
    if not error_matches(exception_type()):
        return False
    error = local(int, 5)
    fetch_error(address_at(error, 0), address_at(error, 1), address_at(error, 2))
    error[3], error[4] = error[1] if error[1] else none(), error[2] if error[2] else none()
    answer = vectorcall(came_from_handler(), address_at(error, 3), 2, 0)
    is_signal = answer != 0 and is_true(answer) != 0
    release(answer)
    if is_signal:
        restore_error(error[0], error[1], error[2])
        return False
    for index in range(3):
        release(error[index])
    return bool(answer != 0)
