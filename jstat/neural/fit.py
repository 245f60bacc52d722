"""The results of training."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.core.derivatives import guard
from jstat.core.inputs import as_numbers, as_numeric, check_choice
from jstat.core.record import static
from jstat.core.result import Result, deliver, inherited, per_fit
from jstat.core.tables import number
from jstat.inference.estimate import Found, evaluate, evaluate_after
from jstat.neural.curvature import Model
from jstat.neural.laplace import Predictive, laplace
from jstat.neural.network import Layers, Network
from jstat.neural.pruning import Pruned, prune
from jstat.regression.classifier import ProbabilisticClassifier
from jstat.regression.fit import new_rows


class NetworkFit(Result):
    """A trained network. It keeps its standardized rows.

    Attributes:
        network: Its form. `network(params, X)` gives its outputs.
        params: The weights, in the units of the data.
        penalty: The weight decay, as it was given or chosen.
        cost: The penalized cost at `params`, on the training rows, in standard units.
        history: That cost at the start of each epoch, or its mean over the mini-batches,
            `(epochs,)`.
        held_out_loss: The mean loss on the held-out rows at the start and after each epoch,
            `(epochs + 1,)`, or None.
        epoch: How many epochs led to `params`. It is less than `epochs` after an early stop.
        used_budget: Whether the epochs ran out before the gradient vanished or the held-out loss
            turned. Such a fit is `ok`, and usually good, but more epochs would change it.
        model: The same network in standard units. Its `layers` are what the penalties act on.
    """

    network: Network
    params: Layers
    penalty: Array
    cost: Array
    history: Array
    held_out_loss: Array | None
    epoch: Array
    used_budget: Array
    model: Model

    def prune(self, count: ArrayLike, *, method: str = "surgeon", check: bool = True) -> Pruned:
        """Cut the `count` connections that the cost can best spare, taking it to be at a minimum.

        With the Gauss-Newton Hessian H, cutting θⱼ costs ½Hⱼⱼθⱼ² by the `method` "damage", and
        θⱼ² / (2[H⁻¹]ⱼⱼ) by "surgeon", which lets the other weights adjust. H is D × D, for D
        weights. To refit, pass the result's `params` as `init`, and its `mask`.

        Raises:
            FitError: With status `INVALID_INPUT`, or `NOT_POSITIVE_DEFINITE` for a singular H.
        """
        check_choice("method", method, ("surgeon", "damage"))
        run = self._by_surgeon if method == "surgeon" else self._by_damage
        return deliver(run(*as_numbers(self.cost.dtype, count=count)), check)

    def summary(self) -> str:
        """The network, its cost, and how training ended."""
        if outline := self._outline(self._title(), "fits"):
            return outline
        size, epochs = sum(v.size for v in jax.tree.leaves(self.params)), len(self.history)
        end = "Training used its budget." if self.used_budget else "The gradient has vanished."
        if self.epoch < epochs:
            end = "The held-out loss was least there."
        return (
            f"{self._title()}: {self.network.describe()}, {size:,} weights, "
            f"{jnp.sum(self.model.counts):,.7g} training rows, penalty {number(self.penalty)}\n"
            f"cost {number(self.cost)} after {int(self.epoch):,} of {epochs:,} epochs. {end}"
        )

    def _title(self) -> str:
        raise NotImplementedError

    def _columns(self) -> int:
        return self.model.inputs.center.shape[-1]

    def _outputs(self, X: Array) -> Array:
        model = self.model
        return model.outputs.undo(self.network.forward(model.layers, model.inputs.apply(X)))

    def _whitened(self, layers: Layers, Z: Array) -> Array:
        """Outputs whose Jacobian G makes GᵀG the Gauss-Newton Hessian of the losses."""
        return self.network.forward(layers, Z)

    def _free(self) -> Array:
        """The weights that may adjust to a cut."""
        return self.model.among(self.network, "weight", "shift", "offset")

    @per_fit
    def _by_surgeon(self, count: Array) -> Pruned:
        return _pruned(self, count, adjust=True)

    @per_fit
    def _by_damage(self, count: Array) -> Pruned:
        return _pruned(self, count, adjust=False)


def _pruned(fit: NetworkFit, count: Array, adjust: bool) -> Pruned:
    def formula(_: None, fit: NetworkFit, count: Array) -> tuple[Any, ...]:
        checks, *rest = prune(fit.network, fit.model, fit._whitened, fit._free(), count, adjust)
        return inherited("fit", fit) | checks, *rest

    fields, marks = evaluate_after(lambda *_: None, formula, fit, count)
    return Pruned(**fields, **marks)


class RegressionFit(NetworkFit):
    """A network fitted by least squares."""

    sparse: bool = static()

    def predict(self, X: ArrayLike) -> Array:
        """The outputs for the rows of X, `(n,)` or `(n, m)` as y was."""
        return self._predict(*new_rows(X, self._columns()))

    def predictive(
        self, X: ArrayLike, *, sigma: ArrayLike | None = None, check: bool = True
    ) -> Predictive:
        """Laplace's law of a new y at each row of X, taking the cost to be at a minimum.

        The penalty λ stands for a normal prior of variance σ² / λ, so the D weights have the
        covariance P = σ²(GᵀG + λM)⁻¹, and y has the variance σ² + ∇fᵀP∇f. Masked weights, centres
        and lengths count as known.

        Args:
            X: The new rows, `(n, p)`.
            sigma: σ, as a number or one for each output. By default σ² = RSS / (rows − edf).
            check: Whether a failure outside `jit` and `vmap` raises.

        Raises:
            FitError: With status `NOT_POSITIVE_DEFINITE` if GᵀG + λM is singular, `DEGENERATE` if
                no rows are left to estimate σ from, or `INVALID_INPUT`.
        """
        if self.sparse:
            raise ValueError("predictive needs a normal prior. Refit with a mask, not l1_penalty.")
        dtype, shape = self.cost.dtype, self.model.outputs.center.shape[self.cost.ndim :]
        if sigma is not None:
            sigma = as_numeric("sigma", sigma).astype(dtype)
            if jnp.shape(sigma) not in ((), shape):
                raise ValueError(f"sigma must be a number or of shape {shape}, like a row of y.")
            sigma = jnp.broadcast_to(sigma, shape)
        (rows,) = new_rows(X, self._columns())
        return deliver(self._predictive(rows.astype(dtype), sigma), check)

    def _title(self) -> str:
        return "Network regression"

    @per_fit
    def _predict(self, X: Array) -> Array:
        return guard(self.ok, NetworkFit._outputs, self, X)

    @per_fit
    def _predictive(self, X: Array, sigma: Array | None) -> Predictive:
        def formula(fit: NetworkFit, X: Array, sigma: Array | None) -> Found:
            checks, fields = laplace(fit.network, fit.model, X, sigma)
            return inherited("fit", fit) | checks, fields

        return Predictive(**evaluate(formula, self, X, sigma))


class ClassificationFit(NetworkFit, ProbabilisticClassifier):
    """A network with a score for each class. For two it has one output, the second's log odds."""

    def _title(self) -> str:
        return "Network classifier"

    def _scores(self, X: Array) -> Array:
        return _each_class(self._outputs(X))

    def _whitened(self, layers: Layers, Z: Array) -> Array:
        return 2 * jnp.exp(jax.nn.log_softmax(_each_class(self.network.forward(layers, Z))) / 2)

    def _free(self) -> Array:
        # Moving all the offsets together changes nothing, so unless something pins them, one stays.
        free, model, count = super()._free(), self.model, len(self.classes)
        adrift = (count > 2) & jnp.all(free[-count:]) & (model.l2[-1][1] == 0)
        return free.at[-1].set(free[-1] & ~adrift)


def _each_class(outputs: Array) -> Array:
    return jnp.stack([jnp.zeros_like(outputs), outputs], axis=1) if outputs.ndim == 1 else outputs
