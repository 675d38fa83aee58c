"""Six long kernels in the style of ocean, weather and fluid models, written after the tuning."""

import numpy as np

from workloads import uniform

# Made-up coefficients for the powers of pressure, salinity and temperature.
DENSITY = np.random.default_rng(0).uniform(-1, 1, (4, 5, 6))


def horner(c, t):
    return c[0] + t * (c[1] + t * (c[2] + t * (c[3] + t * (c[4] + t * c[5]))))


def level(c, s, t):
    inner = horner(c[2], t) + s * (horner(c[3], t) + s * horner(c[4], t))
    return horner(c[0], t) + s * (horner(c[1], t) + s * inner)


def seawater(salinity, t, p):
    """An equation of state with 120 terms, which gives density and compressibility."""
    s = np.sqrt(0.025 * salinity + 0.6)
    a, b = level(DENSITY[0], s, t), level(DENSITY[1], s, t)
    c, d = level(DENSITY[2], s, t), level(DENSITY[3], s, t)
    volume = 100 + a + p * (b + p * (c + p * d))
    return 1 / volume, -(b + p * (2 * c + 3 * p * d)) / volume


def weno(a, b, c, d, e):
    rough0 = 13 / 12 * (a - 2 * b + c) ** 2 + 0.25 * (a - 4 * b + 3 * c) ** 2
    rough1 = 13 / 12 * (b - 2 * c + d) ** 2 + 0.25 * (b - d) ** 2
    rough2 = 13 / 12 * (c - 2 * d + e) ** 2 + 0.25 * (3 * c - 4 * d + e) ** 2
    w0, w1, w2 = 0.1 / (1e-6 + rough0) ** 2, 0.6 / (1e-6 + rough1) ** 2, 0.3 / (1e-6 + rough2) ** 2
    mixed = w0 * (2 * a - 7 * b + 11 * c) + w1 * (5 * c - b + 2 * d) + w2 * (2 * c + 5 * d - e)
    return mixed / (6 * (w0 + w1 + w2))


def burgers(u):
    """Fifth-order WENO fluxes for Burgers' equation, along each row."""
    left = weno(u[:, :-5], u[:, 1:-4], u[:, 2:-3], u[:, 3:-2], u[:, 4:-1])
    right = weno(u[:, 5:], u[:, 4:-1], u[:, 3:-2], u[:, 2:-3], u[:, 1:-4])
    speed = np.maximum(np.abs(left), np.abs(right))
    flux = 0.25 * (left**2 + right**2) - 0.5 * speed * (right - left)
    return u[:, 3:-3] - 0.1 * (flux[:, 1:] - flux[:, :-1])


def shallow_water(h, u, v):
    """Tendencies on a C grid, in the vector-invariant form, with viscosity."""
    east, north = 0.5 * (h[1:, :] + h[:-1, :]) * u[1:, :], 0.5 * (h[:, 1:] + h[:, :-1]) * v[:, 1:]
    dh = east[:-1, 1:-1] - east[1:, 1:-1] + north[1:-1, :-1] - north[1:-1, 1:]
    depth = 0.25 * (h[1:, 1:] + h[:-1, 1:] + h[1:, :-1] + h[:-1, :-1])
    q = (0.1 + v[1:, 1:] - v[:-1, 1:] - u[1:, 1:] + u[1:, :-1]) / depth
    head = 9.81 * h[:-1, :-1] + 0.25 * (u[1:, :-1] ** 2 + u[:-1, :-1] ** 2)
    head = head + 0.25 * (v[:-1, 1:] ** 2 + v[:-1, :-1] ** 2)
    qv, qu = q * 0.5 * (north[1:, :] + north[:-1, :]), q * 0.5 * (east[:, 1:] + east[:, :-1])
    du = 0.5 * (qv[:-1, 1:] + qv[:-1, :-1]) - head[1:, 1:] + head[:-1, 1:] + 0.01 * laplacian(u)
    dv = -0.5 * (qu[1:, :-1] + qu[:-1, :-1]) - head[1:, 1:] + head[1:, :-1] + 0.01 * laplacian(v)
    return dh, du, dv


def laplacian(a):
    return a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2] - 4 * a[1:-1, 1:-1]


def warm_rain(heat, vapour, cloud, rain):
    """A step of bulk microphysics: accretion, two rounds of saturation adjustment, evaporation."""
    t, qv, qc, qr = 270 + 20 * heat, 0.01 * vapour, 0.002 * cloud, 0.001 * rain
    formed = np.minimum(qc, 0.01 * np.maximum(qc - 0.001, 0.0) + 22 * qc * qr**0.875)
    qc, qr = qc - formed, qr + formed
    t, qv, qc = adjust(t, qv, qc)
    t, qv, qc = adjust(t, qv, qc)
    limit = saturation(t)
    ventilation = (1.6 + 30.39 * qr**0.2046) * qr**0.525 / (2030 + 95.84 / limit)
    gone = np.minimum(qr, 10 * ventilation * np.maximum(1 - qv / limit, 0.0))
    return t - 2490 * gone, qv + gone, qc, qr - gone


def saturation(t):
    return 0.0042 * np.exp(17.27 * (t - 273) / (t - 36))


def adjust(t, qv, qc):
    limit = saturation(t)
    change = np.maximum((qv - limit) / (1 + limit * 1.02e7 / (t - 36) ** 2), -qc)
    return t + 2490 * change, qv - change, qc + change


def eddy_viscosity(u, v, w, buoyancy):
    """Smagorinsky's closure with a correction for stratification, on a grid with 24 levels."""
    ux, uy, uz = differences(u)
    vx, vy, vz = differences(v)
    wx, wy, wz = differences(w)
    shear = 2 * (ux**2 + vy**2 + wz**2) + (uy + vx) ** 2 + (uz + wx) ** 2 + (vz + wy) ** 2
    richardson = 0.5 * (buoyancy[1:-1, 1:-1, 2:] - buoyancy[1:-1, 1:-1, :-2]) / (shear + 1e-9)
    damping = np.where(richardson > 0, np.maximum(1 - 3 * richardson, 0.0), 1 - 16 * richardson)
    return 0.04 * np.sqrt(shear * damping)


def differences(a):
    return (
        0.5 * (a[2:, 1:-1, 1:-1] - a[:-2, 1:-1, 1:-1]),
        0.5 * (a[1:-1, 2:, 1:-1] - a[1:-1, :-2, 1:-1]),
        0.5 * (a[1:-1, 1:-1, 2:] - a[1:-1, 1:-1, :-2]),
    )


def vertical_mixing(tracer, diffusivity):
    """Implicit diffusion: a tridiagonal solve in each column of a grid."""
    ratios, values = [0 * tracer[:, :, 0]], [0 * tracer[:, :, 0]]
    for k in range(tracer.shape[2]):
        above, below = diffusivity[:, :, k], diffusivity[:, :, k + 1]
        pivot = 1 + above + below - above * ratios[-1]
        ratios.append(below / pivot)
        values.append((tracer[:, :, k] + above * values[-1]) / pivot)
    mixed = [values[-1]]
    for k in range(tracer.shape[2] - 1, 0, -1):
        mixed.append(values[k] + ratios[k] * mixed[-1])
    return np.stack(mixed[::-1], axis=-1)


LARGE = {
    "seawater": (seawater, uniform(*[(100, 100, 40)] * 3)),
    "burgers": (burgers, uniform((500, 1000))),
    "shallow_water": (shallow_water, uniform(*[(700, 700)] * 3)),
    "warm_rain": (warm_rain, uniform(*[(100, 100, 40)] * 4)),
    "eddy_viscosity": (eddy_viscosity, uniform(*[(150, 150, 24)] * 4)),
    "vertical_mixing": (vertical_mixing, uniform((160, 160, 15), (160, 160, 16))),
}
