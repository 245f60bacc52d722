import jax
import numpy as np
from numpy.testing import assert_allclose

import jstat
from jstat.batch.chunks import largest_array


def test_a_vmap_of_many_chunks_keeps_every_member_in_place_and_bounds_its_memory():
    rng = np.random.default_rng(0)
    X, ys = rng.normal(size=(500, 7)), rng.normal(size=(3, 101, 500))
    weights = rng.uniform(1, 2, (101, 500))
    fit = jax.vmap(lambda y, w: jstat.ols(X, y, weights=w, intercept=False).params)
    expected = np.linalg.solve((X.T * weights[:, None]) @ X, ((weights * ys) @ X)[..., None])
    assert_allclose(jax.vmap(fit, (0, None))(ys, weights), expected[..., 0], 1e-9, 1e-14)
    if jax.default_backend() == "cpu":
        many = jax.ShapeDtypeStruct((10_000, 500), float)
        memory = jax.jit(fit).lower(many, many).compile().memory_analysis()
        assert memory.temp_size_in_bytes < 0.1 * 10_000 * X.nbytes


def test_what_a_batch_shares_does_not_count_toward_a_members_size():
    def whiten(R, y):
        return jax.jit(lambda R, y: jax.numpy.linalg.inv(R) @ y)(R, y)

    jaxpr = jax.make_jaxpr(whiten)(np.eye(100), np.ones(100)).jaxpr
    assert [largest_array(jaxpr, own) for own in (None, [False, True])] == [80_000, 800]
