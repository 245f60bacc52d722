"""Settings for the tests and for the examples in the docs."""

import os

import jax
import pytest

# Several test processes share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run a file's tests, or a group that it names, in a row in one process, to compile once."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.location[0]))
    items.sort(key=lambda item: (item.location[0], item.get_closest_marker("xdist_group").args))


@pytest.fixture(autouse=True, scope="module")
def _release_compiled_code():
    """Hundreds of live executables would run into the limit on a process's memory mappings."""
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
