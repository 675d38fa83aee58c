"""Small nets for tests of plans."""

from itertools import count

from jitinterp.plan import Net

HANG = 30  # seconds, which no passing test waits for
_numbers = count()


def net(op, inputs="", outputs="", **options):
    return Net(f"net {next(_numbers)}").add(op, inputs.split(), outputs.split(), **options)


def noting(log, entry):
    return net(lambda: log.append(entry))


def counter(limit):
    return net(lambda n: (n + 1, n + 1 >= limit), "n", "n done")
