import collections
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jstat.montecarlo import load
from jstat.montecarlo.studies.run import Run
from tests.montecarlo import example
from tests.montecarlo.example import METHODS, REPLICATES, run


def start(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, example.__file__, *map(str, arguments)],
        env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def assert_same(found, expected, tolerance=0):
    ours, theirs = found.to_dict(), expected.to_dict()
    for name, column in theirs.items():
        if name in ("value", "mcse"):
            assert_allclose(ours[name], column, tolerance)
        else:
            assert_array_equal(ours[name], column)
    pair = ("mse", "mean", "fragile")
    assert_allclose(*(jax.tree.leaves(s.difference(*pair)) for s in (found, expected)), tolerance)


def test_four_devices_and_two_processes_give_the_results_of_one(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    jobs = [start(tmp_path / "hosts", "kept,streamed", rank, port) for rank in (0, 1)]
    jobs.append(start(tmp_path / "devices", "kept,streamed", JAX_NUM_CPU_DEVICES="4"))
    expected = run()
    try:
        printed = [job.communicate(timeout=200)[0] for job in jobs]
    finally:
        for job in jobs:
            job.kill()
    assert [job.returncode for job in jobs] == [0, 0, 0]
    assert all(text.count(expected.summary()) == 2 for text in printed)
    assert all("not running the same study" in text for text in printed[:2])
    for name in ("hosts", "devices"):
        assert_same(load(tmp_path / f"{name}.streamed"), expected, 1e-11)
        found = load(tmp_path / f"{name}.kept").outcomes["fragile"]
        assert_allclose(found.estimates, expected.outcomes["fragile"].estimates, 1e-14)


def test_a_run_that_is_killed_while_it_writes_resumes_to_the_same_result(tmp_path):
    job, path = start(tmp_path / "study", "streamed", "kill"), tmp_path / "study.streamed"
    expected = run(keep=False)
    job.communicate(timeout=200)
    assert job.returncode == -signal.SIGKILL
    assert 0 < load(path).replicates.sum() < 2 * REPLICATES
    assert_same(run(checkpoint=path), expected, 1e-13)


@pytest.mark.parametrize("keep", [True, False])
def test_an_interrupted_run_saves_its_work_and_repeats_none(tmp_path, monkeypatch, keep):
    def interrupt(_):
        raise KeyboardInterrupt

    path, expected = tmp_path / "study", run(keep=keep)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Run, "_add", example.stop_after(5, interrupt))
        run(checkpoint=path, keep=keep)
    assert load(path).replicates.tolist() == [5 * 64]
    assert_same(run(checkpoint=path, keep=keep), expected)
    monkeypatch.setattr(Run, "_add", example.stop_after(1, interrupt))
    assert_same(run(checkpoint=path), expected)
    assert_same(load(path), expected)
    assert os.listdir(tmp_path) == ["study"]


def test_replicates_and_scenarios_can_be_added_and_kept_ones_reduced(tmp_path):
    path = tmp_path / "study"
    run(checkpoint=path, replicates=101, scenarios={"scale": 2.5, "n": 3})
    found = run(checkpoint=path, replicates=500).outcomes["mean"].estimates
    assert_array_equal(found, np.asarray(run().outcomes["mean"].estimates)[:, :500])
    assert_same(run(checkpoint=path, keep=False), run(), 1e-11)
    with pytest.raises(ValueError, match="only the moments"):
        run(checkpoint=path, keep=True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"key": jax.random.key(8)}, "another key"),
        ({"level": 0.9}, "another level"),
        ({"methods": {"other": METHODS["mean"]}}, "another list of methods"),
        ({"truth": {"scale": 1}}, "another truth for n=3, scale=2.5"),
        ({"scenarios": {"n": [3], "scale": [1.0]}}, r"scenario \(n=3, scale=2.5\)"),
        ({"replicates": 99}, "holds 100 replicates"),
        ({"replicates": 10**8}, "would grow to"),
        ({"methods": METHODS | {"mean": lambda y: {"scale": y.mean() * 1.0001}}}, "replayed"),
    ],
)
def test_another_study_is_refused_and_the_file_left_alone(tmp_path, changes, cause):
    run(checkpoint=(path := tmp_path / "study"), replicates=100)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=cause):
        run(checkpoint=path, **changes)
    assert path.read_bytes() == before
    assert load(path).replicates.tolist() == [100, 100]


def test_a_damaged_foreign_or_newer_file_is_refused_and_left_alone(tmp_path):
    def archive(**arrays):
        np.savez(buffer := io.BytesIO(), **arrays)
        return buffer.getvalue()

    run(checkpoint=(path := tmp_path / "study"))
    whole, newer = path.read_bytes(), json.dumps({"format": "jstat study", "version": 2})
    for content, cause in [
        (whole[:-100], "damaged"),
        (whole[:20_000] + bytes([whole[20_000] ^ 1]) + whole[20_001:], "checksum"),
        (whole.replace(b"(3000, 1)", b"(2000, 1)", 1), "checksum"),
        (b"", "damaged"),
        (archive(header=np.array([{}], object)), "not a checkpoint"),
        (archive(header=np.frombuffer(newer.encode(), np.uint8)), "version 2"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            run(checkpoint=path)
        assert path.read_bytes() == content
    with pytest.raises(FileNotFoundError):
        run(checkpoint=tmp_path / "missing" / "study")


def test_a_truth_of_any_form_comes_back_with_its_names(tmp_path):
    Pair = collections.namedtuple("Pair", ["z", "a"])

    def form(y):
        return {"array": Pair(y[0], [y[1:], (y[0],)])}

    study = run(checkpoint=tmp_path / "study", methods={"m": form}, truth=form(np.ones(3)))
    assert load(tmp_path / "study").summary() == study.summary()


@pytest.mark.parametrize("kind", ["kept", "streamed"])
def test_files_of_version_1_open_whole_and_resume(tmp_path, kind):
    """These files must never be rewritten. They hold the first 40 replicates."""
    path = shutil.copy(Path(__file__).with_name("stored") / f"version1.{kind}", tmp_path)
    assert_same(load(path), run(replicates=40), 1e-11)
    assert_same(run(checkpoint=path), run(), 1e-11)
