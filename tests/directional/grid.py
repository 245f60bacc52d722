"""A quadrature rule on the sphere, which also sums exactly over the northern half."""

import numpy as np

POLE = np.array([0.0, 0, 1])

_nodes, _weights = np.polynomial.legendre.leggauss(24)
_z, _azimuth = np.meshgrid(np.r_[_nodes - 1, _nodes + 1] / 2, np.arange(60) * np.pi / 30)
_radius = np.sqrt(1 - _z**2)
POINTS = np.stack([_radius * np.cos(_azimuth), _radius * np.sin(_azimuth), _z], -1).reshape(-1, 3)
WEIGHTS = np.tile(_weights, 120) * np.pi / 60
