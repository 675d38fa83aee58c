"""Interleaves running, cloning and dropping InterpreterStates, against a model of plain NumPy."""

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from graph_helpers import assert_all_identical
from jitinterp import Code, GraphBuilder, InputError, InterpreterState, RunError

STAGES = 4


def staged_graph():
    """Each stage writes to, and then adds to, an array that the stage before has left."""
    b = GraphBuilder()
    carry = None
    for stage in range(STAGES):
        if stage:
            b.next_stage()
        x, at = b.input(f"x{stage}", "f8", ["n"]), b.input(f"at{stage}", "i8", [1])
        carry = b.op("write", carry or x, b.constant(float(stage)), at)
        shown = b.op("multiply", carry, x)
        carry = b.op("add", carry, shown)
        b.output(shown, *[carry] * (stage % 2))
    return b.build()


def model(history):
    """The outputs of the last stage, from all the inputs that a state has had."""
    carry = history[0][0].copy()
    for stage, (x, at) in enumerate(history):
        carry[at] = stage
        shown = carry * x
        carry = carry + shown
    return [shown, *[carry] * (stage % 2)]


class States(RuleBasedStateMachine):
    has_states = precondition(lambda self: self.states)
    some_state = st.integers(0, 7)

    def __init__(self, code):
        super().__init__()
        self.code = code
        self.states = []  # each with the inputs of the stages that it has run
        self.seen = []  # each array that the caller holds, with a copy

    def pick(self, number):
        return self.states[-1 - number % len(self.states)]

    @initialize()
    def begin(self):
        self.start()

    @rule()
    def start(self):
        self.states.append((InterpreterState(self.code), []))

    @has_states
    @rule(number=some_state)
    def clone(self, number):
        state, history = self.pick(number)
        self.states.append((state.clone(), list(history)))

    @has_states
    @rule(number=some_state)
    def drop(self, number):
        del self.states[-1 - number % len(self.states)]

    @has_states
    @rule(
        number=some_state,
        seeds=st.lists(st.integers(0, 99), min_size=1, max_size=2),
        size=st.sampled_from([3, 40]),
    )
    def run(self, number, seeds, size):
        state, history = self.pick(number)
        for random in map(np.random.default_rng, seeds):
            size = len(history[0][0]) if history else size
            inputs = random.normal(size=size), random.integers(-size, size, 1)
            if len(history) == STAGES:
                with pytest.raises(RunError, match="stages have run"):
                    state.run_stage(*inputs)
                return
            history.append([array.copy() for array in inputs])
            outputs = state.run_stage(*inputs)
            assert_all_identical(outputs, model(history))
            self.seen += zip([*inputs, *outputs], [*history[-1], *model(history)], strict=True)

    @has_states
    @rule(number=some_state, in_the_run=st.booleans())
    def fail(self, number, in_the_run):
        state, history = self.pick(number)
        size = len(history[0][0]) if history else 5
        with pytest.raises(RunError if in_the_run or len(history) == STAGES else InputError):
            state.run_stage(np.ones(size), np.array([size] * (1 if in_the_run else 2)))

    @invariant()
    def each_state_is_at_its_stage(self):
        assert all(state.stage == len(history) for state, history in self.states)

    @invariant()
    def no_array_of_the_callers_has_changed(self):
        assert all(np.array_equal(*pair) for pair in self.seen)


@pytest.mark.parametrize(("fuse", "native"), [(False, False), (False, True), (True, True)])
def test_states_follow_the_model(fuse, native):
    code = Code(staged_graph(), fuse=fuse, native=native)
    run_state_machine_as_test(
        lambda: States(code),
        settings=settings(
            max_examples=15,
            stateful_step_count=30,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
