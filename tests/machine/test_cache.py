"""The disk cache, as fresh processes see it."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import jitinterp
from jitinterp import Code, parse, settings
from jitinterp.machine import cache

# Loads one kernel and calls it by hand, which spares each process the native loop's compilation.
ONE_KERNEL = """
import ctypes, sys
from jitinterp.kernels.build import Kernel, kernel_address
from jitinterp.kernels.ir import parse
text = "def kernel(part: int, begin: int, end: int) -> int: return end - begin"
address = kernel_address(Kernel.of(*parse(text)))
print(ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(address)(0, 0, 8, 50), "numba" in sys.modules)
"""
COMPILED, LOADED = "42 True", "42 False"


def start(script, folder):
    environment = os.environ | {"JITINTERP_CACHE_DIR": str(folder)}
    command = [sys.executable, "-W", "error::UserWarning", "-c", script]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    with process:
        output = process.stdout.read()
    assert process.returncode == 0
    return output.strip()


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A cache that three processes have raced to fill, and what they printed."""
    folder = tmp_path_factory.mktemp("race") / "not" / "yet" / "made"
    return folder, [finish(process) for process in [start(ONE_KERNEL, folder) for _ in range(3)]]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JITINTERP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_racing_processes_leave_one_good_file(filled):
    folder, outputs = filled
    assert COMPILED in outputs
    assert set(outputs) <= {COMPILED, LOADED}
    assert [path.suffix for path in folder.iterdir()] == [".code"]
    assert finish(start(ONE_KERNEL, folder)) == LOADED


def test_a_reader_never_sees_half_a_file(folder):
    script = """
from jitinterp.machine import cache
versions = [bytes([k]) * 200_000 for k in range(3)]
good = 0
for turn in range(60):
    cache.write("key", versions[turn % 3])
    good += cache.read("key") in versions
print(good)
"""
    assert [finish(process) for process in [start(script, folder) for _ in range(3)]] == ["60"] * 3


DAMAGE = {
    "empty": lambda data: b"",
    "cut in the checksum": lambda data: data[:10],
    "cut in the code": lambda data: data[:-1],
    "one bit flipped": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "extended": lambda data: data + b"\0",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_a_miss(folder, damage):
    cache.write("key", b"machine code" * 10)
    assert cache.read("key") == b"machine code" * 10
    (path,) = folder.iterdir()
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert cache.read("key") is None


def test_a_file_under_another_key_is_a_miss(folder):
    cache.write("one", b"machine code")
    (folder / "one.code").rename(folder / "two.code")
    assert cache.read("two") is None


def test_a_damaged_file_is_compiled_again_and_repaired(filled, folder):
    shutil.copytree(filled[0], folder)
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes()[:100])
    assert finish(start(ONE_KERNEL, folder)) == COMPILED
    assert cache.read(path.stem) is not None


def test_a_folder_that_cannot_be_written_only_costs_time(folder):
    folder.write_text("a file is in the way, which stops root too")
    assert finish(start(ONE_KERNEL, folder / "inside")) == COMPILED


def test_a_failed_write_leaves_no_draft(folder):
    (folder / "key.code").mkdir(parents=True)
    cache.write("key", b"machine code")
    assert cache.read("key") is None
    assert [path.name for path in folder.iterdir()] == ["key.code"]


as_root = pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs root")
NOBODY = 65534


@as_root
def test_a_cache_that_root_warmed_serves_other_users():
    # Python itself may lie where only root can read, so the imports come first.
    imports = "import jitinterp.machine.target as target, os; target.llvm()\n"
    with tempfile.TemporaryDirectory() as place:
        os.chmod(place, 0o755)
        folder = Path(place, "made", "cache")
        assert finish(start("import os; os.umask(0o002)" + ONE_KERNEL, folder)) == COMPILED
        assert finish(start(f"{imports}os.setuid({NOBODY}){ONE_KERNEL}", folder)) == LOADED
        assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [
            0o755,
            0o644,
        ]


@as_root
def test_the_code_of_any_other_user_is_private_and_is_not_trusted(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: NOBODY)
        cache.write("key", b"machine code")
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]
    os.chown(folder / "key.code", NOBODY, NOBODY)
    assert cache.read("key") is None


def key(number):
    return f"{number:040x}"


def test_the_least_recently_used_files_go_first(folder, monkeypatch):
    for number in range(8):
        cache.write(key(number), bytes(100_000))
        os.utime(folder / f"{key(number)}.code", (number, number))
    assert cache.read(key(0))
    monkeypatch.setenv("JITINTERP_CACHE_MB", "0.5")
    cache.write(key(8), bytes(100_000))
    assert sorted(path.stem for path in folder.iterdir()) == [key(n) for n in (0, 6, 7, 8)]


def test_only_our_own_files_and_stale_drafts_are_deleted(folder, monkeypatch):
    folder.mkdir()
    others = ["notes.txt", "main.code", "film.part", f"{key(1)}.code.bak"]
    for name in [*others, f"{key(1)}.code", f"{key(2)}.stale.part"]:
        (folder / name).write_text("old")
        os.utime(folder / name, (0, 0))
    (folder / f"{key(3)}.fresh.part").write_text("being written")
    monkeypatch.setenv("JITINTERP_CACHE_MB", "0")
    cache.write(key(4), b"machine code")
    assert {path.name for path in folder.iterdir()} == {*others, f"{key(3)}.fresh.part"}


def test_few_writes_list_the_folder(folder, monkeypatch):
    trims = []
    monkeypatch.setattr(cache, "_trim", lambda *arguments: trims.append(arguments))
    for number in range(300):
        cache.write(key(number), bytes(3000))
    assert len(trims) < 5


def test_racing_processes_keep_to_the_limit(folder, monkeypatch):
    monkeypatch.setenv("JITINTERP_CACHE_MB", "0.25")
    script = """
from jitinterp.machine import cache
for number in range({0}, 300, 3):
    key, code = "%040x" % number, bytes([number % 256]) * 10_000
    cache.write(key, code)
    assert cache.read(key) in (code, None)
"""
    for process in [start(script.format(first), folder) for first in range(3)]:
        finish(process)
    assert 0 < sum(path.stat().st_size for path in folder.iterdir()) <= 2**18


@pytest.mark.parametrize("value", ["", "lots", "-1", "nan", "inf"])
def test_a_limit_that_is_no_size_is_ignored(monkeypatch, value):
    monkeypatch.setenv("JITINTERP_CACHE_MB", value)
    assert settings.cache_bytes() == 256 * 2**20


def test_a_warm_process_runs_natively_without_numba():
    text = "graph g { stage(%x: f64[3]) { %0: f64[3] = tanh(%x) return(%0) } }"
    expected = Code(parse(text))(np.arange(3.0))
    script = f"""
import sys, numpy as np, jitinterp
code = jitinterp.Code(jitinterp.parse({text!r}))
print(code(np.arange(3.0)).tolist(), code._stages[0]._dispatcher.is_native, "numba" in sys.modules)
"""
    assert finish(start(script, settings.cache_dir())) == f"{expected.tolist()} True False"


SUBTRACTS, ADDS = '"subtract": "sub"', '"subtract": "add"'


def copy_of_the_package(place, edit=SUBTRACTS):
    """With ADDS, it is a release whose renderer makes other code of the same text."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(jitinterp.__file__).parent, place / "jitinterp", ignore=ignored)
    path = place / "jitinterp/kernels/cpu/primitives.py"
    assert SUBTRACTS in path.read_text()
    path.write_text(path.read_text().replace(SUBTRACTS, edit))
    return place


def importing_from(place):
    return f"import sys; sys.path.insert(0, {str(place)!r}); import jitinterp\n"


def test_an_upgrade_before_the_first_call_leaves_nothing_stale(tmp_path, folder):
    old, new = copy_of_the_package(tmp_path / "old"), copy_of_the_package(tmp_path / "new", ADDS)
    upgrade = f"import shutil; shutil.copytree({str(new)!r}, {str(old)!r}, dirs_exist_ok=True)\n"
    assert finish(start(importing_from(old) + upgrade + ONE_KERNEL, folder)) == COMPILED
    assert finish(start(importing_from(new) + ONE_KERNEL, folder)) == "58 True"
    assert finish(start(ONE_KERNEL, folder)) == LOADED


def test_releases_in_zip_files_share_no_code(tmp_path, folder):
    for name, edit, expected in (("old", SUBTRACTS, COMPILED), ("new", ADDS, "58 True")):
        place = copy_of_the_package(tmp_path / name, edit)
        archive = shutil.make_archive(str(place), "zip", place)
        assert finish(start(importing_from(archive) + ONE_KERNEL, folder)) == expected


def test_an_edit_to_the_linker_compiles_nothing_again(tmp_path):
    call = "import numpy as np, sys, jitinterp; jitinterp.jit(lambda x: x * x + 1)(np.ones(9))\n"
    finish(start(call, tmp_path / "cache"))
    before = sorted((tmp_path / "cache").iterdir())
    edited = copy_of_the_package(tmp_path / "edited")
    with (edited / "jitinterp/linker/link.py").open("a") as file:
        file.write("# an edit\n")
    script = importing_from(edited) + call + "print('numba' in sys.modules)"
    assert finish(start(script, tmp_path / "cache")) == "False"
    assert sorted((tmp_path / "cache").iterdir()) == before and len(before) == 2
