"""NIST's certified data sets, which are kept outside the repository."""

import json
from pathlib import Path

import numpy as np
import pytest

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"

needs_nist = pytest.mark.skipif(
    not REFERENCE.is_dir(), reason=f"NIST's data are not in {REFERENCE}"
)


def load(kind, name):
    return json.loads((REFERENCE / "nist" / kind / f"{name}.json").read_text())


def peers(kind, name):
    """The digits that other libraries reach."""
    return json.loads((REFERENCE / "peers.json").read_text())[kind][name]


def digits(found, certified):
    certified = np.array(certified, float)
    error = np.abs(np.asarray(found) - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(error.max(), 1e-15))
