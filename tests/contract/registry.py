"""Every public estimator, gathered from the `CASES` of each module in `cases`."""

import importlib
from pathlib import Path

NOT_ESTIMATORS = {"check", "montecarlo.load", "replicate", "study"}

CASES = {
    name: case
    for path in sorted(Path(__file__).with_name("cases").glob("*.py"))
    for name, case in importlib.import_module(f"tests.contract.cases.{path.stem}").CASES.items()
}

# An estimator's main case has its name, or else is the first. The others vary its options.
_NAMED = {name: name for name, case in CASES.items() if name == case.estimator}
MAIN_CASES = ({case.estimator: name for name, case in reversed(CASES.items())} | _NAMED).values()
