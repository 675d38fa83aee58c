"""Constants of the elementary functions, keyed by the width of the float in bits.

Written by tools/derive_coefficients.py: change that and run it, rather than editing this file.
Polynomials list the constant term first.
"""

# log(2) = high + low, where high is short enough that any exponent times it is exact
LN2: dict[int, tuple[float, ...]] = {
    32: (
        0.693145751953125,
        1.428606765330187e-06,
    ),
    64: (
        0.6931471805598903,
        5.497923018708371e-14,
    ),
}

# exp(r) - 1 = r + r**2 * P(r) for |r| <= log(2) / 2
EXPM1: dict[int, tuple[float, ...]] = {
    32: (
        0.4999999701976776,
        0.1666654646396637,
        0.04166743531823158,
        0.00836627185344696,
        0.0013870695838704705,
    ),
    64: (
        0.5000000000000006,
        0.1666666666666664,
        0.04166666666657571,
        0.008333333333364635,
        0.0013888888931632936,
        0.0001984126976205549,
        2.480150528478286e-05,
        2.755737567073817e-06,
        2.762602594996373e-07,
        2.5062384295317607e-08,
    ),
}

# 2 * atanh(s) = 2 * s + s**3 * P(s**2) for |s| <= (sqrt(2) - 1) / (sqrt(2) + 1)
ATANH: dict[int, tuple[float, ...]] = {
    32: (
        0.6666677594184875,
        0.39977559447288513,
        0.29871898889541626,
    ),
    64: (
        0.6666666666666735,
        0.3999999999940916,
        0.2857142874377332,
        0.2222219841570409,
        0.1818357326360143,
        0.15313803532644252,
        0.14798597053076423,
    ),
}
