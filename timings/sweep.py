"""Time gelu, polynomial and softmax against NumPy from 1 to 10^8 elements, and plot the ratios.

The largest size needs about 6 GB of memory.
"""

import argparse
from pathlib import Path

import numpy as np

import jitinterp
from answers import check
from tables import figure, note, print_table
from timer import Call, interleave
from workloads import LARGE

NAMES = ("gelu", "polynomial", "softmax")
SIZES = [*(step * 10**power for power in range(7) for step in (1, 3)), 10**7, 10**8]
LONGEST_ROW = 1000
CHECKED = 1000  # rows or elements, at each end

Ratios = dict[str, list[float]]


def speed_up(name: str, samples: tuple[np.ndarray, ...], size: int, rounds: int) -> float:
    function, row = LARGE[name][0], min(size, LONGEST_ROW)
    shape = (size // row, row) if samples[0].ndim == 2 else (size,)
    arguments = tuple(np.resize(sample.ravel()[:size], shape) for sample in samples)
    jitted = Call(jitinterp.jit(function, strict=True), arguments)
    answer = jitted()
    for end in (slice(CHECKED), slice(-CHECKED, None)):
        check(answer[end], function(*(x[end] for x in arguments)), same_types=True)
    del answer
    calls = {"NumPy": Call(function, arguments), "jitinterp": jitted}
    seconds = interleave(calls, rounds=min(rounds, 3) if size > 10**7 else rounds, sample=0.015)
    return seconds["NumPy"] / seconds["jitinterp"]


def plot(sizes: list[int], ratios: Ratios, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    picture = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = picture.subplots()
    for name, values in ratios.items():
        axes.loglog(sizes, values, marker=".", label=name)
    axes.axhline(1, color="grey", linestyle="--", label="NumPy")
    top = max(map(max, ratios.values()))
    ticks = [tick for tick in (1, 2, 5, 10, 20, 50, 100) if tick <= 1.5 * top]
    axes.set_yticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set(xlabel="elements", ylabel="speed-up over NumPy")
    axes.grid(alpha=0.3)
    picture.legend(loc="outside upper center", ncols=4, frameon=False)
    # Text stays text, and nothing depends on the date, so the file is small and changes little.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sweep"}):
        picture.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--largest", type=float, default=SIZES[-1], help="elements (default 1e8)")
    parser.add_argument("--rounds", type=int, default=5, help="samples of each engine (default 5)")
    parser.add_argument("--plot", type=Path, default=Path(__file__).parents[1] / "docs/sweep.svg")
    options = parser.parse_args()
    if options.largest < 1 or options.rounds < 1:
        parser.error("--largest and --rounds must be at least 1")
    sizes, ratios = [size for size in SIZES if size <= options.largest], Ratios()
    for name in NAMES:
        note(f"timing {name}")
        samples = LARGE[name][1]()
        ratios[name] = [speed_up(name, samples, size, options.rounds) for size in sizes]
    rows = [
        [f"{size:,}", *(f"{figure(ratio)}x" for ratio in row)]
        for size, *row in zip(sizes, *ratios.values(), strict=True)
    ]
    print_table("Speed-up over NumPy, by size", [["Elements", *NAMES], *rows])
    lowest, name, size = min(
        (r, n, s) for n in NAMES for r, s in zip(ratios[n], sizes, strict=True)
    )
    print(f"\nThe lowest is {figure(lowest)}x, for {name} on {size:,} elements.", flush=True)
    plot(sizes, ratios, options.plot)


if __name__ == "__main__":
    main()
