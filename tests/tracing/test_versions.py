"""What differs between Pythons. Where a test runs on all of them, each is its own oracle."""

import builtins
import dis
import functools
import importlib
import itertools
import math
import operator
import struct
import sys
import types
from pathlib import Path

import numpy as np
import pytest

from jitinterp import FallbackWarning, TraceError, grad, jit
from jitinterp.tracing.live import run_live
from jitinterp.tracing.python import decoding
from jitinterp.tracing.python.frame import Frame
from oracle import assert_same, check, normal, python_calls

X = normal(4)


def since(minor):
    return pytest.mark.skipif(sys.version_info < (3, minor), reason=f"new in Python 3.{minor}")


def agrees(f, *args):
    """Compiled, and live."""
    assert_same(run_live(f, args, {}), f(*args))
    return check(f, args, fuse=False)


# The decoder.

# The interpreter's own, which `co_code` never has.
NEVER_EMITTED = ("CACHE", "RESERVED", "INTERPRETER_EXIT", "EXIT_INIT_CHECK", "ENTER_EXECUTOR")
NEVER_EMITTED += ("TRACE_RECORD", "INSTRUMENTED_")


def instructions():
    """Each opcode, with each of its arguments that selects what it does."""
    opcode = sys.modules["opcode"]
    choices = {
        "BINARY_OP": [symbol for _, symbol in opcode._nb_ops],
        "COMPARE_OP": dis.cmp_op,
        "CALL_INTRINSIC_1": getattr(opcode, "_intrinsic_1_descs", ())[1:],
        "CALL_INTRINSIC_2": getattr(opcode, "_intrinsic_2_descs", ())[1:],
        "LOAD_COMMON_CONSTANT": getattr(opcode, "_common_constants", ()),
    }
    for name, number in dis.opmap.items():
        if number < 256 and not name.startswith(NEVER_EMITTED):
            for arg, value in enumerate(choices.get(name, [0])):
                yield types.SimpleNamespace(opname=name, arg=arg, argval=value, argrepr=value)


def test_each_opcode_is_decoded_or_refused_with_a_reason():
    for item in instructions():
        steps = list(decoding.translate(item, agrees.__code__))
        for name, argument in steps:
            assert name in ("return", "yield") or hasattr(Frame, f"do_{name}")
            assert name != "unknown" or argument in decoding.REFUSED
        if item.opname == "LOAD_COMMON_CONSTANT" and item.argval in (all, any):
            assert type(steps[0][1]) is object  # a stand-in, which no callee is
        elif item.opname == "LOAD_COMMON_CONSTANT":
            assert steps[0][1] is item.argval or steps[0][1] == item.argval == -1


def functions_in(code):
    for part in code.co_consts:
        if isinstance(part, types.CodeType):
            yield part
            yield from functions_in(part)


def effect(name, argument):
    """What a step that goes straight on adds to the stack."""
    pushes = "constant null copy load take load_cell load_global import_from match_kind match_keys"
    pops = "pop store store_cell set_global binary is contains add_to merge merge_keywords keywords"
    counted = {
        "collect": lambda: 1 - argument[1],
        "slice": lambda: 1 - argument,
        "dict": lambda: 1 - 2 * argument,
        "dict_of_keys": lambda: -argument,
        "unpack": lambda: argument - 1,
        "unpack_starred": lambda: sum(argument),
        "call": lambda: -1 - argument,
    }
    fixed = dict.fromkeys([*pushes.split(), "begin_handler", "exit_with_error"], 1)
    fixed |= dict.fromkeys([*pops.split(), "import", "function_part", "end_handler"], -1)
    fixed |= dict.fromkeys(["set_attribute", "dict_add", "match_class", "call_super"], -2)
    fixed |= {"set_item": -3, "call_unpacked": -3}
    return counted[name]() if name in counted else fixed.get(name, 0)


@since(13)  # before it, `stack_effect` shares the effect of a call with PRECALL or KW_NAMES
@pytest.mark.parametrize("module", "argparse dataclasses inspect test_python typing".split())  # noqa: SIM905
def test_steps_move_the_stack_as_cpython_does(module):
    source = Path(importlib.import_module(module).__file__).read_text("utf-8")
    leaves = {"return", "raise", "jump_if", "unknown"}
    for code in functions_in(compile(source, module, "exec")):
        for item in dis.get_instructions(code):
            steps = list(decoding.translate(item, code))
            if not leaves & {name for name, _ in steps} and item.opname != "RETURN_GENERATOR":
                ours = sum(effect(*step) for step in steps) + (item.opname == "FOR_ITER")
                assert ours == dis.stack_effect(item.opcode, item.arg, jump=False), item


def test_a_refusal_names_the_syntax():
    def f(x):
        class Local:
            pass

        return x

    with pytest.raises(TraceError, match="a `class` statement"):
        jit(f, strict=True)(X)


def test_a_newer_python_is_named(monkeypatch):
    monkeypatch.setattr(decoding, "VERSION", (3, 99))
    with pytest.warns(FallbackWarning, match=r"3\.99, is not known\. Use Python 3\.11 to 3\.15"):
        assert_same(jit(lambda x: -x)(X), -X)


def inlined_builtins(x):
    tests = any(v > 9 for v in x), any(v < 9 for v in x), all(v > 9 for v in x), all(1 for _ in x)
    return tests, tuple(2 * v for v in x), list(-v for v in x), set(k % 2 for k in range(3))  # noqa: C400, C401


def shadowed_builtins(x):
    any, all, tuple, list = sum, functools.partial(max), [].extend, lambda items: next(items)
    return any(v for v in x), all(v for v in x), tuple(v for v in x), list(v for v in x)


def generators_take_their_iterator_at_once(x):
    notes = []

    def source():
        notes.append("iter")
        return iter(x)

    items = (2 * v for v in Iterable(source))
    notes.append("made")
    try:
        (v for v in len(x))
    except TypeError:
        notes.append("not iterable")
    return list(items), notes


class Iterable:
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        return self.source()


def leaving_loops(x):
    def first(rows):
        for row in rows:
            for v in row:
                try:
                    with np.errstate(all="ignore"):
                        return v * {}[1]
                except KeyError:
                    if v > 0:
                        return v
                    continue
        return None

    return first([[], -abs(x), abs(x)]), [[a * b for a in x[:2]] for b in x[2:]], x[1:3], x[::-1]


class Quiet:
    def __enter__(self):
        return 2

    def __exit__(self, kind, error, traceback):
        return kind is KeyError


def managers(x):
    for k in range(2):
        with Quiet() as a, Quiet() as b:
            x = x * a + b
            x = x * {0: 3}[k]
    return x


def annotations(x):
    def scaled(y: np.ndarray, by: float = 2.0, *, shift: int = -1) -> np.ndarray:
        return y * by + shift

    return scaled(x), scaled(*[x, 3.0]), scaled(**{"y": x}), scaled(*[x], **{"shift": 300})


@pytest.mark.parametrize(
    "f",
    [inlined_builtins, shadowed_builtins, generators_take_their_iterator_at_once, leaving_loops,
     managers, annotations],
)  # fmt: skip
def test_syntax_that_compiles_differently(f):
    agrees(f, X)


@since(15)
def test_unpacking_in_comprehensions():
    rows = "for row in (x, -x)"
    agrees(eval(f"lambda x: ([*row {rows}], sum(*row {rows}), {{**{{1: row}} {rows}}})", {}), X)


@since(14)
def test_a_template_string_falls_back():
    f = eval("lambda x: t'{x}'.values[0] + 1", {})
    with pytest.warns(FallbackWarning, match="a template string"):
        assert_same(jit(f)(X), X + 1)


def test_a_builtin_that_is_shadowed_later():
    f = types.FunctionType((lambda x: any(v for v in x)).__code__, {})
    g = agrees(f, X)
    f.__globals__["any"] = sum
    assert_same(g(X), sum(X))


@pytest.mark.parametrize("source", [(1, 2, 3), [1, 2, 3], dict.fromkeys("abc"), "abc", X])
def test_a_live_error_has_this_pythons_message(source):
    def f():
        try:
            _, _ = source
        except ValueError as error:
            return str(error)

    assert run_live(f, (), {}) == f()


# Numbers.


def bits(z):
    return [struct.pack("d", part) if part == part else "nan" for part in (z.real, z.imag)]


@pytest.mark.parametrize("f", [operator.add, operator.sub, operator.mul])
def test_a_complex_with_a_real(f):
    def both(z, t):
        return f(z, t), f(t, z), f(z, 2), f(-0.0, z)

    g, parts = jit(both, strict=True), [0.0, -0.0, 1.5, -math.inf]
    for x, y, t in itertools.product(parts, repeat=3):
        assert list(map(bits, g(complex(x, y), t))) == list(map(bits, both(complex(x, y), t)))
    assert python_calls(g, 1j, 2.0) == []


def test_a_complex_over_a_real():
    g = jit(lambda z, t: z / t, strict=True)
    for z in (3 + 1j, complex(math.inf, 1), complex(1, -0.0)):
        assert bits(g(z, 2.0)) == bits(z / 2.0)
    for z in (2 + 0j, complex(2, -0.0), 2j, 1 + 1j):
        assert bits(jit(lambda t, z=z: t / z, strict=True)(3.0)) == bits(3.0 / z)


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
@pytest.mark.parametrize("f", [operator.mul, operator.truediv])
def test_complex_infinities(f):
    infinite = complex(math.inf, math.inf)
    for a, b in [(1 + 2j, 1 + 1j), (infinite, 1 + 0j), (1 + 0j, infinite), (1.0, infinite)]:
        assert bits(jit(lambda a, b=b: f(a, b))(a)) == bits(f(a, b))


def test_a_complex_from_its_parts():
    g = jit(lambda x, y: (complex(x, y), complex(1, y)), strict=True)
    for x, y in itertools.product([0.0, -0.0, math.inf, np.float32(0.1)], repeat=2):
        assert list(map(bits, g(x, y))) == [bits(complex(x, y)), bits(complex(1, y))]


@pytest.mark.parametrize(
    "items",
    [
        [1e16, 1, 1, True, -1e16],
        [0.1 + 0.1j] * 10,
        [1, 0.5, 1e100j, 1j, 1e100, 3, -1e100j, -1e100],
        [1e100 + 0j, np.float64(1), -1e100, np.complex64(1), 1j],
    ],
)
def test_sum_of_mixed_numbers(items):
    check(lambda items: (sum(items), sum(items, 1j)), (items,), exact=True, fuse=False)


NEW_IN_MATH = {"fma": 3, "fmax": 2, "fmin": 2, "isnormal": 1, "issubnormal": 1, "signbit": 1}


@pytest.mark.parametrize("name", [name for name in NEW_IN_MATH if hasattr(math, name)])
def test_new_math_functions(name):
    f = getattr(math, name)
    calls = [(t, 2.0, 0.5)[: NEW_IN_MATH[name]] for t in (3.0, -0.0, 5e-324, math.nan)]
    check(lambda *args: f(*args), *calls, exact=True)


# The standard library.


def listed(*args):
    return [arg for arg in args if not isinstance(arg, Holder)], len(args)


class Holder:
    plain = functools.partial(listed, 1)
    jitted = jit(functools.partial(listed, 1), strict=True)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_partial_in_a_class():
    holder = Holder()
    agrees(lambda x: (holder.plain(x), Holder().plain(x), Holder.plain(x)), X)
    for _ in range(3):
        assert_same(holder.jitted(X), holder.plain(X))
    assert_same(check(lambda x: holder.jitted(x), (X,))(X), holder.plain(X))


@since(14)
def test_placeholders():
    gap = functools.Placeholder
    outside = functools.partial(listed, gap, 2, gap, 4)
    holder = type("Gaps", (Holder,), {"method": outside})()

    def f(x):
        made = functools.partial(functools.partial(listed, gap, gap, 3), gap, x)
        return outside(x, 3, 5), made(1), holder.method(x)

    agrees(f, X)
    for wrong in (lambda x: outside(x), lambda x: functools.partial(listed, x, gap)(x)):
        with pytest.raises(TypeError):
            jit(wrong, strict=True)(X)


@since(14)
def test_new_keywords_and_operators():
    def f(x):
        pairs = list(itertools.batched(map(operator.mul, x, x, strict=True), 2))
        total = functools.reduce(operator.add, x, initial=1)
        return pairs, total, operator.is_none(x), operator.is_not_none(None)

    agrees(f, X)


@since(15)
def test_a_frozendict_is_read_like_a_dict():
    def f(x, table):
        scaled = {key: value * x for key, value in table.items()}
        return scaled, table["a"], table.get("c", 3), "b" in table, len(table), [*table], {**table}

    g = agrees(f, X, builtins.frozendict(a=X, b=2.0))
    other = builtins.frozendict(a=-X, b=3.0)
    assert_same(g(X, other), f(X, other))
    assert g.stats.traces == 1
    assert python_calls(g, X, other) == []
    other = builtins.frozendict(c=1, a=-X)
    assert_same(g(X, other), f(X, other))


# Lazy imports.


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports its source as a module. `{p}` there is a new package, whose `part` has `K = 3`."""
    package = f"package_{tmp_path.name}"
    (tmp_path / package).mkdir()
    (tmp_path / package / "__init__.py").write_text("NOTHING = None")
    (tmp_path / package / "part.py").write_text("K = 3")
    monkeypatch.syspath_prepend(tmp_path)
    numbers = itertools.count()

    def load(source):
        name = f"user_{next(numbers)}_{tmp_path.name}"
        (tmp_path / f"{name}.py").write_text(source.format(p=package))
        importlib.invalidate_caches()
        return importlib.import_module(name)

    return load


LAZY_USES = [
    "lazy from {p}.part import K\nf = lambda x: x * (K if isinstance(K, int) else 0)",
    "lazy from {p} import NOTHING\nf = lambda x: x * (3 if NOTHING is None else 0)",
    "lazy import {p}.part\nf = lambda x: x * {p}.part.K",
    "import {p}\nlazy import {p}.part as _\nf = lambda x: x * 3 * hasattr({p}, 'part')",
    "import sys\nlazy from {p}.part import K\nme = sys.modules[__name__]\nf = lambda x: x * me.K",
]


@since(15)
@pytest.mark.parametrize("source", LAZY_USES, ids=range(len(LAZY_USES)))
@pytest.mark.parametrize("is_live", [False, True])
def test_a_lazy_import_takes_effect_at_its_first_use(source, is_live, load):
    f = load(source).f
    assert_same(run_live(f, (X,), {}) if is_live else jit(f, strict=True)(X), X * 3)
    assert python_calls(check(f, (X,)), X) == []


@since(15)
def test_a_name_that_becomes_lazy(load):
    user = load("import {p}\nK = 2\nf = lambda x: x * K + hasattr({p}, 'part')")
    g = check(user.f, (X,))
    other = load("lazy import {p}.part as part\nlazy from {p}.part import K")
    assert_same(g(X), X * 2 + 1)
    user.K = vars(other)["K"]
    assert_same(g(X), X * 3 + 1)


@since(15)
def test_a_lazy_import_that_fails(load):
    f = load("lazy from {p} import absent\nf = lambda x: (x * absent).sum()").f
    for g in (jit(f, strict=True), grad(f)):
        with pytest.raises(ImportError, match="absent"):
            g(X)
