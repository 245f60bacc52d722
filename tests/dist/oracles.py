"""Tails in mpmath, all from the continued fraction of the incomplete beta function."""

import mpmath as mp

HUGE = 2**130  # a second shape at which a beta law is a gamma law to 25 digits
DIGITS = 80


def exact(*values):
    return [mp.mpf(float(value)) for value in values]


def _term(a, b, odds):
    """xᵃ (1 − x)ᵇ / (a B(a, b))."""
    log_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
    return mp.exp(-a * mp.log1p(1 / odds) - b * mp.log1p(odds) - log_beta) / a


def beta_tail(a, b, odds, upper):
    """A tail of Beta(a, b) at x = odds / (1 + odds), by Lentz's method."""
    if upper:
        return beta_tail(b, a, 1 / odds, False)
    if odds > (a + 1) / (b + 1) * (1 + mp.mpf(10) ** -60):
        return 1 - beta_tail(b, a, 1 / odds, False)
    x, value, c, d, m = odds / (1 + odds), 1, 1, 0, 0
    while True:
        before = value
        for top in (
            -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)),
            (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)),
        ):
            d, c = 1 / (1 + top * d), 1 + top / c
            value *= c * d
        m += 1
        if abs(value / before - 1) < 1e-34:
            return _term(a, b, odds) / value


def _mixture(a, b, odds, upper, rate, offset=0):
    """Σ rateʲ e^(−rate) / j! · beta_tail(a + j, …) over j = offset, offset + 1, …."""
    if rate == 0:
        return 0 if offset else beta_tail(a, b, odds, upper)
    reach = 16 * mp.sqrt(rate) + 100
    counts = [j + mp.mpf(offset) for j in range(max(int(rate - reach), 0), int(rate + reach))]
    counts = counts if upper else counts[::-1]  # the direction in which the tails grow
    j, x, total = counts[0], odds / (1 + odds), 0
    weight = mp.exp(j * mp.log(rate) - rate - mp.loggamma(j + 1))
    tail, term = beta_tail(a + j, b, odds, upper), _term(a + j, b, odds)
    for j in counts:
        total += weight * tail
        if upper:
            tail, term = tail + term, term * x * (a + b + j) / (a + j + 1)
            weight *= rate / (j + 1)
        elif j >= 1:
            term *= (a + j) / (x * (a + b + j - 1))
            tail, weight = tail + term, weight * j / rate
    return total


def f_tail(df1, df2, x, upper, nc=0):
    return _mixture(df1 / 2, df2 / 2, x * df1 / df2, upper, nc / 2)


def chi_squared_tail(df, x, upper, nc=0):
    return f_tail(df, mp.mpf(HUGE), x / df, upper, nc)


def student_tail(df, t, upper, nc=0):
    if t < 0:
        return student_tail(df, -t, not upper, -nc)
    if t == 0:
        return mp.ncdf(nc if upper else -nc)
    args = mp.mpf(0.5), df / 2, t * t / df, upper, nc * nc / 2
    return (_mixture(*args) + mp.sign(nc) * _mixture(*args, 0.5)) / 2 + (not upper) * mp.ncdf(-nc)
