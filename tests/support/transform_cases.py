"""Rows on complex numbers and spectra. Each takes and gives real floats, so it has a gradient."""

import numpy as np
import scipy.fft

from function_cases import case, fraction, matrix, vector


def parts(*results):
    return tuple(np.array(part) for z in results for part in (z.real, z.imag))


def _spectral_row(name, call, prefix="np"):
    function = getattr(scipy.fft if prefix == "scipy" else np.fft, name)
    is_real = name.startswith(("rfft", "ihfft"))

    def row(x, y):
        return parts(*call(function, x * y if is_real else x + 1j * y))

    case(f"{prefix}.fft.{name}", row, matrix, matrix)


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    _spectral_row(_name, lambda f, z: (f(z, axis=0), f(z, 5, 0, "ortho"), f(z, 2, 0, "forward")))
for _name in ("fftn", "ifftn", "rfftn", "irfftn"):
    _spectral_row(_name, lambda f, z: (f(z), f(z, (6, 3), (1, 0))))
for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix in ("", "2", "n"):
        _spectral_row(_name + _suffix, lambda f, z: [f(z, norm="ortho")], "scipy")
for _name in ("hfft", "ihfft"):
    _spectral_row(_name, lambda f, z: [f(z, 5, 0)], "scipy")
case("np.fft.fft", lambda x: abs(np.fft.fft(x)) ** 2, vector)
case("np.fft.rfft", lambda x, y: np.angle(np.fft.rfft(x)[1:2] + 9j * y[0]), vector, fraction)
