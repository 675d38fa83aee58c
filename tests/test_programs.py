"""Whole programs that tracing compilers tend to get wrong."""

import pytest

from jitinterp import jit
from oracle import assert_same
from programs import CASES


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__[5:])
def test_behaves_as_the_plain_program(case):
    assert_same(case(jit), case(lambda function: function))
