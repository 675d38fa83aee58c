"""Runs the tests of values, kernels and threads on emulated machines, and prints one row for each.

python tools/try_machines.py aarch64 windows [--folder DIR] [-- pytest's arguments]

It needs an x86-64 Debian 12. `aarch64` unpacks QEMU and Debian's Python for arm64. `windows` needs
`wine` and `micromamba` on the PATH, and fetches conda-forge's Python. Nothing is installed outside
the folder, which is kept for the next run if you name it.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = "3.11"  # Debian 12's
WHEELS = ("numpy", "numba", "protobuf", "scipy", "mpmath", "threadpoolctl", "hypothesis")
WHEELS += ("pytest", "pytest-xdist", "colorama")  # pip reads markers as for the host
TESTS = ("tests/surface/test_promotion.py", "tests/ops", "tests/kernels", "tests/vm")
VERSIONS = """
import numba, numpy, platform
print(platform.system(), platform.machine(), platform.python_version(), end=" ")
print(numpy.__version__, numba.__version__)
"""

Machine = tuple[list[str], dict[str, str]]  # the command that starts Python, and its environment


def run(*command: str | Path, **options: object) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr, **options)


def once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """A folder that an interrupted run left half full is filled again."""
    mark = folder.with_suffix(".complete")
    if not mark.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        fill(folder)
        mark.touch()
    return folder


def unpack_debian(folder: Path, architecture: str, *packages: str) -> None:
    """The packages and all that they need, by way of an apt state that has nothing installed."""
    with tempfile.TemporaryDirectory() as state:
        for name in ("lists/partial", "archives/partial"):
            Path(state, name).mkdir(parents=True)
        Path(state, "status").touch()
        settings = {"Dir::State": state, "Dir::State::status": f"{state}/status"}
        settings |= {"Dir::Cache": state, "APT::Install-Recommends": "false"}
        settings |= {"APT::Architecture": architecture, "APT::Architectures": architecture}
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        run(*apt, "update")
        run(*apt, "install", "--download-only", *packages)
        for archive in Path(state, "archives").glob("*.deb"):
            run("dpkg", "--extract", archive, folder)


def install_wheels(folder: Path, *platforms: str) -> None:
    options = ["--quiet", "--only-binary=:all:", "--python-version", PYTHON, "--target", folder]
    options += [f"--platform={platform}" for platform in platforms]
    run(sys.executable, "-m", "pip", "install", *options, *WHEELS)


def aarch64(home: Path) -> Machine:
    qemu = once(home / "qemu", lambda to: unpack_debian(to, "amd64", "qemu-user-static"))
    system = once(
        home / "system", lambda to: unpack_debian(to, "arm64", f"python{PYTHON}", "libstdc++6")
    )
    platforms = [f"manylinux{tag}_aarch64" for tag in ("_2_28", "_2_27", "_2_17", "2014")]
    wheels = once(home / "wheels", lambda to: install_wheels(to, *platforms))
    # Tests start `sys.executable`, so that must be a program that the host can run.
    launcher = system / "usr/bin/python"
    command = [qemu / "usr/bin/qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", system]
    command += ["-0", launcher, system / f"usr/bin/python{PYTHON}"]
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    launcher.chmod(0o755)
    site = system / "usr/lib/python3/dist-packages"
    site.mkdir(parents=True, exist_ok=True)
    (site / "paths.pth").write_text(f"{ROOT}\n{ROOT / 'ir'}\n{wheels}\n")
    return [str(launcher)], {"JITINTERP_CACHE_DIR": str(home / "cache")}


def _windows_python(folder: Path) -> None:
    options = ["--yes", "--quiet", "--platform", "win-64", "--override-channels"]
    run("micromamba", "create", *options, "-c", "conda-forge", "-p", folder, f"python={PYTHON}")
    for library in (folder / "Library/bin").glob("*.dll"):  # as activating it would put on the PATH
        shutil.copy(library, folder)


def _on_drive(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def windows(home: Path) -> Machine:
    system = once(home / "system", _windows_python)
    wheels = once(home / "wheels", lambda to: install_wheels(to, "win_amd64"))
    paths = "".join(f"{_on_drive(path)}\n" for path in (ROOT, ROOT / "ir", wheels))
    (system / "Lib/site-packages/paths.pth").write_text(paths)
    return ["wine", str(system / "python.exe")], {
        "JITINTERP_CACHE_DIR": _on_drive(home / "cache"),
        "WINEPREFIX": str(home / "wine"),
        "WINEDEBUG": "-all",
        # Microsoft's own C library, and no offer to download .NET or a browser.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",
    }


MACHINES = {"aarch64": aarch64, "windows": windows}


def output_of(machine: Machine, *arguments: str) -> tuple[str, bool]:
    """The last line that Python prints, and whether it succeeded. Wine needs pipes."""
    command, environment = machine
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        [*command, *arguments], cwd=ROOT, env=inherited | environment, **pipes
    ) as process:
        process.stdin.close()
        printed = b""
        while piece := process.stdout.read1():
            printed += piece
            os.write(sys.stderr.fileno(), piece)
    return printed.decode(errors="replace").strip().rpartition("\n")[2], process.returncode == 0


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("machines", nargs="+", choices=MACHINES)
    parser.add_argument("--folder", type=Path)
    options, tests = parser.parse_args(arguments[:split]), arguments[split + 1 :] or TESTS
    rows, failed = ["| Machine | Python | numpy | numba | Result |", "|---" * 5 + "|"], False
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.machines:
            try:
                machine = MACHINES[name](Path(options.folder or scratch).resolve() / name)
                versions, has_started = output_of(machine, "-c", VERSIONS)
            except (OSError, subprocess.CalledProcessError) as error:
                versions, has_started = str(error), False
            if not has_started:
                sys.exit(f"cannot set up {name}: {versions}")
            summary, passed = output_of(machine, "-m", "pytest", "-qpno:cacheprovider", *tests)
            cells = [*versions.rsplit(maxsplit=3), summary.partition(" in ")[0]]
            rows.append(f"| {' | '.join(cells)} |")
            failed |= not passed
    print(*rows, sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
