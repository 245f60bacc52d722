"""Feed-forward and radial-basis networks."""

from jstat.neural.estimators import classify, regress
from jstat.neural.feed_forward import FeedForward
from jstat.neural.radial import RadialBasis
from jstat.neural.recursion import simulate

__all__ = ["FeedForward", "RadialBasis", "classify", "regress", "simulate"]
