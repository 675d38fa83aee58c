"""Time the workloads under NumPy, jitinterp and the installed peers, and print Markdown tables.

Tables go to standard output; progress and the reasons for a peer's failure go to standard error.
"""

import argparse
import os
import platform
import statistics
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import bandwidth
import groups
import jitinterp
import overheads
import peers
from answers import WrongAnswer, check
from peers import Peer, Workload
from tables import figure, note, print_table
from timer import Call, interleave

COPY = "copy"  # timed beside the engines, on as many bytes as a large workload must move
TRAFFIC = "traffic"  # those bytes

# For each engine, its seconds a call, or the word that says why it has none.
Row = dict[str, float | str]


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

    if workload.large:
        row[TRAFFIC] = traffic = bandwidth.least_traffic([workload.arguments, expected])
        calls[COPY, ""] = bandwidth.copy_with(traffic)
    seconds = interleave(calls, rounds=rounds, sample=0.04 if workload.large else 0.015)
    check_jitinterp()
    for engine in {engine for engine, _ in seconds}:
        row[engine] = min(time for (owner, _), time in seconds.items() if owner == engine)
    return row


def print_speeds(title: str, rows: dict[str, Row], engines: Sequence[str]) -> None:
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
    print_table(f"{title}: time a call, and speed-up over NumPy", table)


def print_leads(title: str, rows: dict[str, Row], rivals: Sequence[str]) -> None:
    """jitinterp against the fastest of `rivals` on each row, among those that can run it."""
    table, leads = [["Workload", "Peer", "Peer µs", "jitinterp µs", "Lead"]], []
    for name, row in rows.items():
        ours = float(row["jitinterp"])
        if times := {peer: time for peer in rivals if isinstance(time := row[peer], float)}:
            best = min(times, key=times.__getitem__)
            leads.append(times[best] / ours)
            cells = [best, figure(times[best] * 1e6), figure(ours * 1e6), f"{figure(leads[-1])}x"]
            table.append([name, *cells])
    if leads:
        mean, coverage = statistics.geometric_mean(leads), f"{len(leads)} of {len(rows)}"
        table.append(["**Geometric mean**", coverage, "", "", f"{figure(mean)}x"])
        table.append(["**Lowest**", "", "", "", f"{figure(min(leads))}x"])
        print_table(title, table)


def print_bandwidth(title: str, rows: dict[str, Row]) -> None:
    """A row that is bound by memory comes near 100%. One that is bound by arithmetic cannot."""
    table = [["Workload", "Arguments and results MB", "jitinterp GB/s", "Copy GB/s", "Share"]]
    for name, row in rows.items():
        traffic, ours, copy = (float(row[key]) for key in (TRAFFIC, "jitinterp", COPY))
        sizes = [traffic / 1e6, traffic / ours / 1e9, traffic / copy / 1e9]
        table.append([name, *map(figure, sizes), f"{copy / ours:.0%}"])
    print_table(f"{title}: share of the bandwidth of a copy on all cores", table)


def print_group(group: groups.Group, rows: dict[str, Row], rivals: Sequence[str]) -> None:
    print_speeds(group.title, rows, ["jitinterp", *rivals])
    if group.size == "large":
        print_leads(f"{group.title}: lead over the fastest peer", rows, rivals)
        print_bandwidth(group.title, rows)
    elif "numba" in rivals:
        print_leads(f"{group.title}: lead over numba", rows, ["numba"])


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
    parser.add_argument("names", nargs="*", metavar="NAME", help="a workload, module or size")
    parser.add_argument("--no-peers", action="store_true", help="time only NumPy and jitinterp")
    parser.add_argument("--no-overheads", action="store_true", help="skip the last table")
    parser.add_argument("--rounds", type=int, default=5, help="samples of each engine (default 5)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    chosen = groups.choose(parser, options.names)
    rivals = [] if options.no_peers else peers.installed()
    print_header(rivals, options.rounds)
    for group in chosen:
        rows = {}
        for name, (function, make_arguments) in group.members.items():
            note(f"timing {name}")
            workload = Workload(name, function, make_arguments(), large=group.size == "large")
            rows[name] = measure(workload, rivals, options.rounds)
        print_group(group, rows, [peer.title for peer in rivals])
    if not options.no_overheads:
        print_overheads(options.rounds)


if __name__ == "__main__":
    main()
