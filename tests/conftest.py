import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests start from an empty cache, unless JITINTERP_CACHE_DIR names one."""
    with pytest.MonkeyPatch.context() as patch:
        if "JITINTERP_CACHE_DIR" not in os.environ:
            patch.setenv("JITINTERP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        for name in ("JITINTERP_DISABLE", "JITINTERP_DEBUG"):
            patch.delenv(name, raising=False)
        yield
