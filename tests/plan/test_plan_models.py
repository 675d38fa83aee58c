"""Random plans against a sequential model of docs/plans.md, and DAG nets against simple ones."""

import itertools
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jitinterp.plan import Net, Plan, Step, Workspace

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)


def mix(*values):
    """Depends on every value and on their order."""
    return zlib.crc32(repr(values).encode())


class OpSpec(NamedTuple):
    name: str
    inputs: list
    outputs: list
    period: int = 0  # if set, it counts, and says whether the count is a multiple of this

    def results(self, values):
        if self.period:
            return [values[0] + 1, (values[0] + 1) % self.period == 0]
        return [mix(self.name, output, values) for output in self.outputs]


class NetSpec(NamedTuple):
    name: str
    type: str
    ops: list


class StepSpec(NamedTuple):
    children: list
    options: dict


class Lane(NamedTuple):
    """The blobs that a part of a plan may use without racing with any other part."""

    reads: list
    writes: list
    initial: list  # gathers the blobs that must exist before it starts


class Generator:
    def __init__(self, draw):
        self.draw, self.numbers = draw, itertools.count()

    def fresh(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def lane(self, reads, initial):
        """One of its blobs does not exist at first, so a child workspace keeps it to itself."""
        own = [self.fresh("x"), self.fresh("x")]
        initial += own
        return Lane(reads + own, [*own, self.fresh("new")], initial)

    def net_of(self, *ops):
        return NetSpec(self.fresh("net"), self.pick("simple", "dag"), list(ops))

    def op(self, lane):
        inputs = self.draw(st.lists(st.sampled_from(lane.reads), max_size=2))
        outputs = self.draw(st.lists(st.sampled_from(lane.writes), max_size=2, unique=True))
        return OpSpec(self.fresh("op"), inputs, outputs)

    def child(self, lane, depth):
        if depth and self.pick(True, True, False):
            return self.step(lane, depth - 1)
        return self.net_of(*(self.op(lane) for _ in range(self.pick(1, 2, 0))))

    def instance(self, outer, depth):
        """Its copies write only to workspaces of their own."""
        lane = self.lane(outer.reads, [])
        body = self.child(lane, depth)
        start = self.net_of(OpSpec(self.fresh("op"), outer.reads[-2:], lane.initial))
        return StepSpec([start, body], {"create_workspace": True})

    def step(self, lane, depth):
        flags = ("concurrent_substeps", "create_workspace")
        options = {flag: self.pick(False, True) for flag in flags}
        count = self.pick(1, 2, 3)
        if (instances := self.pick(1, 1, 1, 2)) > 1:
            options |= {"num_concurrent_instances": instances, "num_iter": self.pick(1, 2)}
            return StepSpec([self.instance(lane, depth) for _ in range(count)], options)
        lanes = [
            self.lane(lane.reads, lane.initial) if options["concurrent_substeps"] else lane
            for _ in range(count)
        ]
        children = [self.child(each, depth) for each in lanes]
        if self.pick(False, True):
            counter, stop = self.fresh("count"), self.fresh("stop")
            lane.initial.append(counter)
            tick = OpSpec(self.fresh("op"), [counter], [counter, stop], self.pick(2, 1, 3))
            children.insert(self.pick(*range(count + 1)), self.net_of(tick))
            options |= {"should_stop_blob": stop, "only_once": self.pick(False, True)}
        else:
            options["num_iter"] = self.pick(None, 2, 3, 1, 0)
        return StepSpec(children, options)


@st.composite
def plans(draw):
    generator = Generator(draw)
    lane = generator.lane([], [])
    children = [generator.child(lane, 3) for _ in range(generator.pick(1, 2))]
    return children, {name: k for k, name in enumerate(lane.initial)}


def model(spec, scopes, calls, should_continue):
    """`scopes` has a dict for each workspace, the innermost first."""

    def home(name):
        return next((scope for scope in scopes if name in scope), scopes[0])

    if isinstance(spec, NetSpec):
        for op in spec.ops:
            values = tuple(home(name)[name] for name in op.inputs)
            calls.append((op.name, values))
            for name, value in zip(op.outputs, op.results(values), strict=True):
                home(name)[name] = value
        return
    option = spec.options.get
    scopes = [{}, *scopes] if option("create_workspace") else scopes
    stop = option("should_stop_blob")
    if stop and not option("only_once"):
        passes = itertools.count()
    else:
        passes = range(1 if option("num_iter") is None else option("num_iter"))
    for index in passes:
        if not should_continue(index):
            return
        for place, child in enumerate(spec.children, 1):
            for _ in range(option("num_concurrent_instances", 1)):
                model(child, scopes, calls, should_continue)
            is_read = not option("concurrent_substeps") or place == len(spec.children)
            if stop and is_read and home(stop).get(stop, False):
                return


def build(spec, calls):
    if isinstance(spec, StepSpec):
        return Step(*(build(child, calls) for child in spec.children), **spec.options)
    net = Net(spec.name, spec.type)
    for op in spec.ops:

        def function(*values, op=op):
            calls.append((op.name, values))
            results = op.results(values)
            return results[0] if len(results) == 1 else tuple(results)

        net.add(function, op.inputs, op.outputs, name=op.name)
    return net


@seeded
@given(plans(), st.sampled_from([None, 2, None, 1, 0]))
def test_a_plan_does_what_the_sequential_model_does(case, most_passes):
    (specs, blobs), calls, expected_calls, asked, expected_asked = case, [], [], [], []

    def asking(log):
        return lambda index: log.append(index) or most_passes is None or index < most_passes

    plan, workspace = Plan(*(build(spec, calls) for spec in specs)), Workspace(blobs)
    for _ in range(2):  # the second run meets the stop blobs that the first one left
        plan.run(workspace, should_continue=None if most_passes is None else asking(asked))
        for spec in specs:
            model(spec, [blobs], expected_calls, asking(expected_asked))
        assert workspace.snapshot() == blobs
        assert Counter(calls) == Counter(expected_calls)
    assert most_passes is None or Counter(asked) == Counter(expected_asked)


NAMES = st.sampled_from("abcde")
OPS = st.tuples(
    st.lists(NAMES, max_size=3),
    st.lists(NAMES, max_size=2, unique=True),
    st.booleans(),
    st.booleans(),
)


def array_net(kind, ops, pool, seen):
    net = Net("net", kind)
    for number, (inputs, outputs, is_in_place, is_asynchronous) in enumerate(ops):

        def work(*arrays, number=number, outputs=outputs, is_in_place=is_in_place):
            seen[number] = [int(x[0]) for x in arrays]
            results = tuple(np.array([mix(number, name, seen[number])]) for name in outputs)
            if not is_in_place:
                return results[0] if len(results) == 1 else results
            for target, result in zip(arrays, results, strict=False):
                target[...] = result
            return None

        function = (lambda *arrays, f=work: pool.submit(f, *arrays)) if is_asynchronous else work
        net.add(function, outputs + inputs if is_in_place else inputs, outputs)
    return net


@seeded
@given(st.lists(OPS, min_size=2, max_size=12), st.booleans())
def test_a_dag_net_does_what_a_simple_one_does(ops, is_forwarded):
    outcomes = []
    with ThreadPoolExecutor(3) as pool:
        for kind in ("simple", "dag"):
            root, seen = Workspace({name: np.array([ord(name)]) for name in "abcde"}), {}
            workspace = root.child({"e": "a"}) if is_forwarded else root  # two names, one blob
            Plan(Step(array_net(kind, ops, pool, seen), num_iter=2)).run(workspace)
            outcomes.append((seen, {name: x.tolist() for name, x in workspace.items()}))
    assert outcomes[0] == outcomes[1]
