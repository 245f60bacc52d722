"""Settings for the tests and for the examples in the docs."""

import collections
import gc
import itertools
import os

import jax
import pytest
from jax._src import compiler
from jaxlib import _jax

# Several test processes share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# There is a process for each core, so idle BLAS threads would only spin in the others' way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Tracing makes millions of objects, and by default a sixth of the time goes to collecting them.
gc.set_threshold(200_000, 20, 20)
# Another tenth goes to recording where each operation came from.
_jax.set_tracebacks_enabled(False)

MOST_EXECUTABLES = 400

# Tests compile three times as fast without XLA's optimizations. These keep them, since they are
# about rounding, which depends on how the code is optimized.
OPTIMIZED = (
    "tests/dist/test_samplers.py",
    "tests/dist/test_tails.py",
    "tests/linalg",
    "tests/special",
    "README.md",
)
QUICK = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": 1,
}
if jax.__version_info__ < (0, 11):
    QUICK["xla_cpu_use_fusion_emitters"] = False


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Run a file's tests, or a group that it names, in a row in one process, to compile once."""
    positions = collections.defaultdict(itertools.count)
    for item in items:
        # The parity of the bits, unlike that of the position, halves every axis of a grid.
        if item.get_closest_marker("sweep") and next(positions[item.function]).bit_count() % 2:
            item.add_marker(pytest.mark.thorough)
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.location[0]))
    items.sort(key=lambda item: (item.location[0], item.get_closest_marker("xdist_group").args))


def pytest_addoption(parser):
    parser.addoption("--optimize", action="store_true", help="compile every test as for users")
    parser.addoption("--thorough", action="store_true", help="run the tests marked thorough too")


class _Executables:
    """The compiled code of this process, which is released between groups of tests.

    Too much of it would run into the limit on memory mappings, but a release also forgets the
    traces of shared functions.
    """

    count, group, quick = 0, None, None

    def options(self, *args, env_options_overrides=None, **options):
        self.count += 1
        overrides = (QUICK if self.quick else {}) | dict(env_options_overrides or {})
        return _usual_options(*args, env_options_overrides=overrides, **options)

    def enter(self, group, quick):
        if quick != self.quick or (group != self.group and self.count > MOST_EXECUTABLES):
            jax.clear_caches()
            self.count = 0
        self.group, self.quick = group, quick


_usual_options, _executables = compiler.get_compile_options, _Executables()
compiler.get_compile_options = _executables.options


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    optimized = item.location[0].startswith(OPTIMIZED) or item.config.getoption("--optimize")
    _executables.enter(item.get_closest_marker("xdist_group").args, quick=not optimized)


@pytest.fixture
def compilations():
    """A list that gains an entry whenever XLA compiles."""
    events = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            events.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
