"""A study on disk.

Version 1 is a NumPy `.npz` archive without pickle. Its entry `header` is JSON text with the format,
the version, the key, the methods, the level, and a record for each scenario. Any array in a record
is replaced by {"array": name of its entry}.
"""

import collections
import json
import os
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jstat.montecarlo.moments import Moments
from jstat.montecarlo.outcomes import Outcomes
from jstat.montecarlo.studies.cell import Cell
from jstat.montecarlo.studies.result import Study
from jstat.montecarlo.studies.scenarios import Scenario, as_level
from jstat.montecarlo.studies.tally import Tally

_FORMAT, _VERSION = "jstat study", 1
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
)


def write(path: Path, study: Study) -> None:
    """Replace the file in one step, so that it always holds a whole study."""
    arrays: dict[str, Any] = {}

    def stored(array: Any) -> dict[str, str]:
        arrays[name := f"array{len(arrays)}"] = np.asarray(array)
        return {"array": name}

    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "key": key_words(study.key),
        "methods": study.methods,
        "level": float(study.level),
        "scenarios": [_record(cell) for cell in study.cells],
    }
    text = json.dumps(header, default=stored)
    # A folder of its own gives the file a name that no other run has, and the usual permissions.
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
        with open(draft := Path(folder, "draft"), "wb") as file:
            np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)


def read(path: Path) -> Study:
    """The study in a file, with any scenarios that have no replicates yet."""
    with open(path, "rb") as file:
        try:
            header = _header(file)
            if header["version"] == _VERSION:
                return _study(header)
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is damaged, or is not a checkpoint of a study ({error}). It was left as "
                "it is. Restore it, or choose another path."
            ) from None
    raise ValueError(f"{path} has format version {header['version']}. Upgrade jstat to read it.")


def key_words(key: Any) -> tuple[str, list[int]]:
    """The kind of a key, and its bits."""
    return str(jax.random.key_impl(key)), np.asarray(jax.random.key_data(key)).tolist()


def _header(file: Any) -> dict[str, Any]:
    """The header, with the arrays in their places."""
    if entry := zipfile.ZipFile(file).testzip():
        raise ValueError(f"the checksum of {entry} is wrong")
    archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
    header = json.loads(
        archive["header"].tobytes(),
        object_hook=lambda node: archive[node["array"]] if node.keys() == {"array"} else node,
    )
    if header["format"] != _FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    return header


def _study(header: dict[str, Any]) -> Study:
    cells = tuple(_cell(record, header["level"]) for record in header["scenarios"])
    kind, words = header["key"]
    key = jax.random.wrap_key_data(jax.numpy.array(words, np.uint32), impl=kind)
    return Study(cells, key, tuple(header["methods"]), bool(cells[0].scenario.names), None)


def _record(cell: Cell) -> dict[str, Any]:
    def fields(outcomes: tuple[Outcomes, ...] | None) -> Any:
        return outcomes and [vars(one) for one in outcomes]

    return {
        "levels": list(cell.scenario.plain.items()),
        "truth": _tagged(cell.truth),
        "bound": cell.bound,
        "count": cell.count,
        "outcomes": fields(cell.outcomes),
        "witness": fields(cell.witness),
        "tally": cell.tally and vars(cell.tally) | {"moments": cell.tally.moments._asdict()},
    }


def _cell(record: dict[str, Any], level: float) -> Cell:
    outcomes, witness = (
        record[name] and tuple(Outcomes(**f | {"names": tuple(f["names"])}) for f in record[name])
        for name in ("outcomes", "witness")
    )
    if tally := record["tally"]:
        layout = tuple((tuple(which), name, size) for which, name, size in tally["layout"])
        tally = Tally(tally["statuses"], Moments(**tally["moments"]), layout)
    scenario = Scenario.of({name: as_level(name, value) for name, value in record["levels"]})
    truth = _untagged(record["truth"])
    return Cell(scenario, truth, record["bound"], level, outcomes, tally, witness, record["count"])


def _tagged(tree: Any) -> Any:
    """A pytree as JSON. A class of the user's becomes an ordered dict of its fields."""
    children = jax.tree.leaves_with_path(tree, is_leaf=lambda node: node is not tree)
    if tree is None or (children and not children[0][0]):
        return tree
    kind = type(tree).__name__ if type(tree) in (list, tuple, dict) else "fields"
    names = (
        getattr(step, "key", jax.tree_util.keystr((step,), simple=True)) for (step,), _ in children
    )
    return [
        kind,
        [[name, _tagged(child)] for name, (_, child) in zip(names, children, strict=True)],
    ]


def _untagged(node: Any) -> Any:
    if not isinstance(node, list):
        return node
    kind, children = node[0], [(name, _untagged(child)) for name, child in node[1]]
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(child for _, child in children)
    return (dict if kind == "dict" else collections.OrderedDict)(children)
