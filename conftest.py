"""Settings for the tests and for the examples in the docs."""

import gc
import os

import jax
import pytest
from jax._src import compiler

# Several test processes share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Tracing makes millions of objects, and by default a sixth of the time goes to collecting them.
gc.set_threshold(200_000, 20, 20)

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


@pytest.fixture(autouse=True, scope="module")
def _compile_and_release(request):
    """Compile quickly where a test's time is all compilation, and release the code afterwards.

    Hundreds of live executables would run into the limit on a process's memory mappings.
    """
    usual = compiler.get_compile_options

    def quick(*args, env_options_overrides=None, **options):
        overrides = QUICK | dict(env_options_overrides or {})
        return usual(*args, env_options_overrides=overrides, **options)

    place = request.path.relative_to(request.config.rootpath).as_posix()
    with pytest.MonkeyPatch.context() as patch:
        if not (place.startswith(OPTIMIZED) or request.config.getoption("--optimize")):
            patch.setattr(compiler, "get_compile_options", quick)
        yield
    jax.clear_caches()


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
