"""Statistics of unit vectors. Their laws are in `jstat.dist`."""

from jstat.directional.concentration import fit
from jstat.directional.location import posterior
from jstat.directional.rotations import rotation

__all__ = ["fit", "posterior", "rotation"]
