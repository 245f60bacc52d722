"""A smoothing spline by Reinsch's normal equations, in enough digits to survive them."""

import decimal
from typing import NamedTuple

import numpy as np


class Exact(NamedTuple):
    fitted: np.ndarray
    second: np.ndarray
    leverage: np.ndarray
    gcv: float


def reinsch(x, y, penalty, weights=None):
    """Solve (R + λ QᵀW⁻¹Q) γ = Qᵀy for increasing x. The fit is y − λ W⁻¹Q γ."""
    with decimal.localcontext(prec=70):
        n, zero, lam = len(x), decimal.Decimal(0), decimal.Decimal(float(penalty))
        x, y, w = (
            np.array([*map(decimal.Decimal, np.asarray(v, float))])
            for v in (x, y, np.ones(n) if weights is None else weights)
        )
        h, v, m = np.diff(x), lam / w, n - 2

        def padded(values, before, after):
            return np.concatenate([[zero] * before, values, [zero] * after])

        # Column j of Q holds a, b and c, in rows j to j + 2.
        a, c = 1 / h[:-1], 1 / h[1:]
        b = -a - c
        main = (h[:-1] + h[1:]) / 3 + a * a * v[:-2] + b * b * v[1:-1] + c * c * v[2:]
        near = padded(h[1:-1] / 6 + b[:-1] * a[1:] * v[1:-2] + c[:-1] * b[1:] * v[2:-1], 0, 1)
        far = padded(c[:-2] * a[2:] * v[2:-2], 0, 2)
        rhs = a * y[:-2] + b * y[1:-1] + c * y[2:]

        # LDLᵀ, and then the band of the inverse. Two spare zeros serve both ends.
        d, e, f, z, g, s0, s1, s2 = ([zero] * (m + 2) for _ in range(8))
        for j in range(m):
            d[j] = main[j] - e[j - 1] ** 2 * d[j - 1] - f[j - 2] ** 2 * d[j - 2]
            e[j], f[j] = (near[j] - e[j - 1] * f[j - 1] * d[j - 1]) / d[j], far[j] / d[j]
            z[j] = rhs[j] - e[j - 1] * z[j - 1] - f[j - 2] * z[j - 2]
        for j in reversed(range(m)):
            g[j] = z[j] / d[j] - e[j] * g[j + 1] - f[j] * g[j + 2]
            s2[j] = -e[j] * s1[j + 1] - f[j] * s0[j + 2]
            s1[j] = -e[j] * s0[j + 1] - f[j] * s1[j + 1]
            s0[j] = 1 / d[j] - e[j] * s1[j] - f[j] * s2[j]
        g, s0, s1, s2 = (np.array(part[:m]) for part in (g, s0, s1, s2))

        residuals = v * (padded(a * g, 0, 2) + padded(b * g, 1, 1) + padded(c * g, 2, 0))
        room = padded(a * a * s0, 0, 2) + padded(b * b * s0, 1, 1) + padded(c * c * s0, 2, 0)
        room[1:-2] += 2 * b[:-1] * a[1:] * s1[:-1]
        room[2:-1] += 2 * c[:-1] * b[1:] * s1[:-1]
        room[2:-2] += 2 * c[:-2] * a[2:] * s2[:-2]
        room *= v
        gcv = n * np.sum(w * residuals**2) / np.sum(room) ** 2
        arrays = y - residuals, padded(g, 1, 1), 1 - room
        return Exact(*(part.astype(float) for part in arrays), float(gcv))
