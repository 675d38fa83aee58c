"""Six more kernels of ocean, weather and fluid models. No tuning has been done on these."""

import numpy as np

from workloads import uniform


def arakawa_jacobian(psi, zeta):
    """The advection of vorticity that conserves energy and enstrophy, with some viscosity."""
    n, s, e, w = psi[2:, 1:-1], psi[:-2, 1:-1], psi[1:-1, 2:], psi[1:-1, :-2]
    ne, nw, se, sw = psi[2:, 2:], psi[2:, :-2], psi[:-2, 2:], psi[:-2, :-2]
    zn, zs, ze, zw = zeta[2:, 1:-1], zeta[:-2, 1:-1], zeta[1:-1, 2:], zeta[1:-1, :-2]
    zne, znw, zse, zsw = zeta[2:, 2:], zeta[2:, :-2], zeta[:-2, 2:], zeta[:-2, :-2]
    plain = (e - w) * (zn - zs) - (n - s) * (ze - zw)
    by_psi = e * (zne - zse) - w * (znw - zsw) - n * (zne - znw) + s * (zse - zsw)
    by_zeta = zn * (ne - nw) - zs * (se - sw) - ze * (ne - se) + zw * (nw - sw)
    viscous = zn + zs + ze + zw - 4 * zeta[1:-1, 1:-1]
    return zeta[1:-1, 1:-1] - 0.01 * (plain + by_psi + by_zeta) / 12 + 0.002 * viscous


def hll(slow, fast, left, right, left_flux, right_flux):
    return (fast * left_flux - slow * right_flux + slow * fast * (right - left)) / (fast - slow)


def euler_step(density, velocity, pressure):
    """One step of gas dynamics along the rows, with HLL fluxes."""
    momentum = density * velocity
    energy = pressure / 0.4 + 0.5 * momentum * velocity
    sound = np.sqrt(1.4 * pressure / density)
    slow = np.minimum(np.minimum((velocity - sound)[:, :-1], (velocity - sound)[:, 1:]), 0.0)
    fast = np.maximum(np.maximum((velocity + sound)[:, :-1], (velocity + sound)[:, 1:]), 0.0)
    push, power = momentum * velocity + pressure, (energy + pressure) * velocity
    f = hll(slow, fast, density[:, :-1], density[:, 1:], momentum[:, :-1], momentum[:, 1:])
    g = hll(slow, fast, momentum[:, :-1], momentum[:, 1:], push[:, :-1], push[:, 1:])
    h = hll(slow, fast, energy[:, :-1], energy[:, 1:], power[:, :-1], power[:, 1:])
    return (
        density[:, 1:-1] - 0.05 * (f[:, 1:] - f[:, :-1]),
        momentum[:, 1:-1] - 0.05 * (g[:, 1:] - g[:, :-1]),
        energy[:, 1:-1] - 0.05 * (h[:, 1:] - h[:, :-1]),
    )


def stability(ratio):
    x = np.sqrt(np.sqrt(1 - 16 * np.minimum(ratio, 0.0)))
    unstable = 2 * np.log((1 + x) / 2) + np.log((1 + x * x) / 2) - 2 * np.arctan(x) + np.pi / 2
    return np.where(ratio < 0, unstable, -5 * np.minimum(ratio, 1.0))


def surface_fluxes(wind, air, sea):
    """Stress and heat flux by three passes of Monin-Obukhov similarity."""
    speed, contrast = 2 + 12 * wind, 4 * (air - sea)
    friction, scale = 0.035 * speed, 0.03 * contrast
    for _ in range(3):
        roughness = 0.011 * friction**2 / 9.81 + 1.6e-6 / friction
        correction = stability(0.4 * 9.81 * 10 * scale / (288 * friction**2))
        friction = 0.4 * speed / (np.log(10 / roughness) - correction)
        scale = 0.4 * contrast / (11.5 - correction)
    return 1.2 * friction**2, -1206 * friction * scale


def plankton(nutrient, algae, grazers, detritus, warmth):
    """A step of a nutrient, phytoplankton, zooplankton and detritus model."""
    rate = 0.6 * np.exp(0.0633 * 25 * warmth)
    light = 1 - np.exp(-3 * warmth / (1 + algae))
    growth = rate * light * nutrient / (0.5 + nutrient) * algae
    grazing = 0.9 * (1 - np.exp(-1.1 * algae)) * grazers
    dying, eaten, decay = 0.03 * algae + 0.05 * algae**2, 0.2 * grazers**2, 0.05 * rate * detritus
    return (
        nutrient + 0.02 * (decay + 0.1 * grazing - growth),
        algae + 0.02 * (growth - grazing - dying),
        grazers + 0.02 * (0.7 * grazing - eaten),
        detritus + 0.02 * (0.2 * grazing + dying + eaten - decay),
    )


def isoneutral_flux(heat, salt):
    """The upward flux of heat along tapered slopes of density, on a grid with 20 levels."""
    density = 0.8 * salt - (0.1 + 0.05 * heat) * heat
    east = 0.5 * (density[2:, 1:-1, 1:-1] - density[:-2, 1:-1, 1:-1])
    north = 0.5 * (density[1:-1, 2:, 1:-1] - density[1:-1, :-2, 1:-1])
    up = np.minimum(0.5 * (density[1:-1, 1:-1, 2:] - density[1:-1, 1:-1, :-2]), -0.01)
    sx, sy = -east / up, -north / up
    steepness = sx * sx + sy * sy
    taper = 0.5 * (1 + np.tanh(2 - np.sqrt(steepness)))
    across = sx * (heat[2:, 1:-1, 1:-1] - heat[:-2, 1:-1, 1:-1])
    across = across + sy * (heat[1:-1, 2:, 1:-1] - heat[1:-1, :-2, 1:-1])
    return -500 * taper * (across + steepness * (heat[1:-1, 1:-1, 2:] - heat[1:-1, 1:-1, :-2]))


def ice_stress(u, v, thickness, cover):
    """The divergence of sea ice's viscous-plastic stress along the first axis."""
    e11, e22 = u[1:, :-1] - u[:-1, :-1], v[:-1, 1:] - v[:-1, :-1]
    e12 = 0.5 * (u[:-1, 1:] - u[:-1, :-1] + v[1:, :-1] - v[:-1, :-1])
    strain = np.sqrt(1.25 * (e11**2 + e22**2) + e12**2 + 1.5 * e11 * e22 + 1e-6)
    strength = 27.5 * thickness[:-1, :-1] * np.exp(-20 * (1 - cover[:-1, :-1]))
    bulk = strength / (2 * strain)
    normal = 0.5 * bulk * e11 + 0.75 * bulk * (e11 + e22) - 0.5 * strength
    shear = 0.5 * bulk * e12
    return normal[1:, 1:] - normal[:-1, 1:] + shear[1:, 1:] - shear[1:, :-1]


LARGE = {
    "arakawa_jacobian": (arakawa_jacobian, uniform(*[(800, 800)] * 2)),
    "euler_step": (euler_step, uniform(*[(400, 1000)] * 3)),
    "surface_fluxes": (surface_fluxes, uniform(*[(360, 720)] * 3)),
    "plankton": (plankton, uniform(*[(100, 100, 30)] * 5)),
    "isoneutral_flux": (isoneutral_flux, uniform(*[(150, 150, 20)] * 2)),
    "ice_stress": (ice_stress, uniform(*[(700, 700)] * 4)),
}
