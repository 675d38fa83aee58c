"""The native forms of the ops that NumPy has a whole routine for: sorts, searches and LAPACK."""

from dataclasses import replace

import numpy as np
from numpy._core import multiarray
from numpy.linalg import _umath_linalg

from jitinterp_ir import Node

from ..calls import errstate
from ..ops import UFUNCS
from ..ops.sequences import CORRELATION_MODES
from . import lapack as lapack
from . import launches, layout, placement
from . import linear_algebra as linear_algebra
from . import sparse as sparse
from .forms import form
from .large_products import wakes_blas
from .layout import View
from .steps import Call
from .work import Work


@form("iota")
def _iota(work: Work, node: Node, inputs: list[View]) -> list[View]:
    size = layout.allocate(node.outputs[0].dtype, (), ())
    work.put_size(node.attrs["size"], size)
    return work.adopt(node, Call(np.arange, Call(int, size)), watch=None)


@form("accumulate")
def _accumulate(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (x,), accumulate = inputs, UFUNCS[node.attrs["combine"]].accumulate
    out = layout.allocate(x.dtype, x.shape, layout.pointwise_order(x.shape, inputs, work.sizes))
    work.call(node, Call(accumulate, *work.as_arrays([x]), node.attrs["axis"], x.dtype.type, out))
    return [out]


@form("argmax", "argmin")
def _extreme(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (out,), search = placement.allocate(node, inputs, work.sizes), getattr(np.ndarray, node.op)
    work.call(node, Call(search, *work.as_arrays(inputs), node.attrs["axis"], out), watch=None)
    return [out]


def _sort_options(node: Node) -> tuple[int, str | None]:
    return node.attrs["axis"], "stable" if node.attrs["stable"] else None


@form("sort")
def _sort(work: Work, node: Node, inputs: list[View]) -> list[View]:
    out = work.dense_copy(inputs[0], keep_order=True)
    work.call(node, Call(np.ndarray.sort, out, *_sort_options(node)), watch=None)
    return [out]


@form("argsort")
def _argsort(work: Work, node: Node, inputs: list[View]) -> list[View]:
    call = Call(np.ndarray.argsort, *work.as_arrays(inputs), *_sort_options(node))
    return work.adopt(node, call, watch=None)


@form("searchsorted")
def _searchsorted(work: Work, node: Node, inputs: list[View]) -> list[View]:
    side = "right" if node.attrs["right"] else "left"
    call = Call(np.ndarray.searchsorted, *work.as_arrays(inputs), side)
    return work.adopt(node, call, watch=None)


@form("correlate")
def _correlate(work: Work, node: Node, inputs: list[View]) -> list[View]:
    x, window = inputs
    work.sizes.require(x.shape[0] - window.shape[0])
    mode = CORRELATION_MODES.index(node.attrs["mode"])
    return work.adopt(node, Call(multiarray.correlate, x, window, mode))


@form("det", "slogdet", "cholesky")
def _lapack(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (a,), name, rank, watch = inputs, node.op, 0, work.watched
    if name == "cholesky":  # the wrapper reports an indefinite matrix as an invalid operation
        name = "cholesky_up" if node.attrs["upper"] else "cholesky_lo"
        rank, watch = 2, errstate.FLAGS["invalid"]
    batch = layout.common_order(len(a.shape) - 2, [a.steps_over(a.shape)[:-2]], work.sizes)
    order = [*batch, *range(len(batch), len(batch) + rank)]
    outputs = [layout.allocate(v.dtype, work.sizes.settle(v.shape), order) for v in node.outputs]
    work.wakes_blas |= wakes_blas(work, a)
    if 0 not in outputs[0].shape:
        routine, ranks = getattr(_umath_linalg, name), (2, *[rank] * len(outputs))
        step = launches.gufunc_launch(routine, [a, *outputs], ranks, a.shape[-1:], work.sizes)
        work.steps.append(replace(step, watch=watch))
    return outputs
