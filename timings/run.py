"""Time the workloads under NumPy, jitinterp and the installed peers, and print Markdown tables.

Tables go to standard output; progress and the reasons for a peer's failure go to standard error.
"""

import argparse
import os
import platform
import statistics
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import jitinterp
import overheads
import peers
from answers import WrongAnswer, check
from peers import Peer, Workload
from timer import Call, interleave
from workloads import LARGE, SMALL

GROUPS = {"small": SMALL, "large": LARGE}

# For each engine, its seconds a call, or the word that says why it has none.
Row = dict[str, float | str]


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def peer_calls(peer: Peer, workload: Workload, expected: object) -> tuple[dict[str, Call], str]:
    """The peer's variants that give the right answer, and the word to show if there are none."""
    calls, verdict = {}, "fails"
    # A peer can raise anything, even on import, and the other columns are still worth having.
    try:
        variants = peer.variants(workload)
    except Exception as error:
        note(f"{workload.name}: {peer.title}: {error!r:.200}")
        return {}, verdict
    for name, build in variants.items():
        try:
            call = build()
            check(call(), expected, same_types=False)
            calls[name] = call
        except Exception as error:
            note(f"{workload.name}: {peer.title} ({name}): {error!r:.200}")
            if isinstance(error, WrongAnswer):
                verdict = "wrong"
    return calls, verdict


def measure(workload: Workload, rivals: Sequence[Peer], rounds: int) -> Row:
    plain = Call(workload.function, workload.arguments)
    jitted = Call(jitinterp.jit(workload.function, strict=True), workload.arguments)
    expected = plain()

    def check_jitinterp() -> None:
        try:
            check(jitted(), expected, same_types=True)
        except WrongAnswer as error:
            raise SystemExit(f"{workload.name}: jitinterp's answer is wrong: {error}") from None

    # The call that traces and the calls after it take different paths.
    check_jitinterp()
    check_jitinterp()

    row: Row = {}
    calls = {("NumPy", ""): plain, ("jitinterp", ""): jitted}
    for peer in rivals:
        variants, row[peer.title] = peer_calls(peer, workload, expected)
        calls |= {(peer.title, name): call for name, call in variants.items()}

    # Only large workloads wake thread pools, and OpenBLAS's spins for about 0.1 s.
    sample, pause = (0.1, 0.15) if workload.large else (0.04, 0.02)
    seconds = interleave(calls, rounds=rounds, sample=sample, pause=pause)
    check_jitinterp()
    for engine in {engine for engine, _ in seconds}:
        row[engine] = min(time for (owner, _), time in seconds.items() if owner == engine)
    return row


def figure(value: float) -> str:
    """At least three significant digits, with no exponent."""
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3
    return f"{value:,.{decimals}f}"


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    """The first row is the heading. The first column is text, and the others are figures."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    print(f"\n## {title}\n")
    for name, *cells in [rows[0], rule, *rows[1:]]:
        padded = [cell.rjust(width) for cell, width in zip(cells, widths, strict=True)]
        print(f"| {name.ljust(first)} | {' | '.join(padded)} |", flush=True)


def print_speeds(group: str, rows: dict[str, Row], engines: Sequence[str]) -> None:
    table = [["Workload", "NumPy µs", "jitinterp µs", *engines]]
    speed_ups: dict[str, list[float]] = {engine: [] for engine in engines}
    for name, row in rows.items():
        cells = [name, figure(float(row["NumPy"]) * 1e6), figure(float(row["jitinterp"]) * 1e6)]
        for engine in engines:
            outcome = row[engine]
            if isinstance(outcome, str):
                cells.append(outcome)
            else:
                speed_ups[engine].append(float(row["NumPy"]) / outcome)
                cells.append(f"{figure(speed_ups[engine][-1])}x")
        table.append(cells)

    def mean(values: list[float]) -> str:
        # A mean over fewer workloads is not comparable with its neighbours, so it says so.
        coverage = "" if len(values) == len(rows) else f" ({len(values)} of {len(rows)})"
        return f"{figure(statistics.geometric_mean(values))}x{coverage}" if values else "none"

    table.append(["**Geometric mean**", "", "", *map(mean, speed_ups.values())])
    print_table(f"{group.upper()}: time a call, and speed-up over NumPy", table)


def print_overheads(rounds: int) -> None:
    note("measuring overheads")
    unfused, fused = overheads.reference_loop(rounds)
    first, steady = overheads.peak_memory()
    cold, warm = overheads.start_up()
    rows = [
        ["Measure", "Result"],
        ["Reference loop over the plain function, lstm_cell, fuse=False", f"{unfused:.2f}x"],
        ["Reference loop over the plain function, lstm_cell, fuse=True", f"{fused:.2f}x"],
        ["Peak memory over the result's size, polynomial, steady call", f"{steady:.2f}x"],
        ["Peak memory over the result's size, polynomial, call after tracing", f"{first:.2f}x"],
        ["New process to its first lstm_cell answer, cache empty", f"{cold:.2f} s"],
        ["New process to its first lstm_cell answer, cache full", f"{warm:.2f} s"],
    ]
    print_table("Overheads", rows)


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(not installed as a package)"


def print_header(rivals: Sequence[Peer], rounds: int) -> None:
    packages = dict.fromkeys(["jitinterp", "numpy", "numba", *(peer.package for peer in rivals)])
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    print("# Timings\n")
    print(f"- {processor()}, {cores} logical cores, {platform.system()} {platform.machine()}")
    print(f"- Python {platform.python_version()}, {versions}")
    print(f"- Medians of {rounds} interleaved rounds", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = [*GROUPS, *SMALL, *LARGE]
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    parser.add_argument("--no-peers", action="store_true", help="time only NumPy and jitinterp")
    parser.add_argument("--no-overheads", action="store_true", help="skip the last table")
    parser.add_argument("--rounds", type=int, default=7, help="samples of each engine (default 7)")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no workload is called {unknown[0]}; choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    chosen = options.names or list(GROUPS)
    rivals = [] if options.no_peers else peers.installed()
    print_header(rivals, options.rounds)
    for group, members in GROUPS.items():
        rows = {}
        for name, (function, make_arguments) in members.items():
            if group in chosen or name in chosen:
                note(f"timing {name}")
                workload = Workload(name, function, make_arguments(), large=members is LARGE)
                rows[name] = measure(workload, rivals, options.rounds)
        if rows:
            print_speeds(group, rows, ["jitinterp", *(peer.title for peer in rivals)])
    if not options.no_overheads:
        print_overheads(options.rounds)


if __name__ == "__main__":
    main()
