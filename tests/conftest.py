import os

import pytest
from hypothesis.internal.conjecture import providers

from jitinterp.kernels import build


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests start from an empty cache, unless JITINTERP_CACHE_DIR names one."""
    with pytest.MonkeyPatch.context() as patch:
        if "JITINTERP_CACHE_DIR" not in os.environ:
            patch.setenv("JITINTERP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        for name in ("JITINTERP_DISABLE", "JITINTERP_DEBUG"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def room_for_kernels():
    """A worker loads more than any program does, and its last tests need theirs too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "MAX_KERNELS_IN_PROCESS", 100_000)
        yield


@pytest.fixture(scope="session", autouse=True)
def repeatable_draws():
    """Hypothesis mixes in the constants of the modules that are loaded, and has no setting for it.

    A seeded test would then draw other cases after any edit, and beside other tests.
    """
    none = providers.Constants()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_get_local_constants", lambda: none, raising=False)
        yield
