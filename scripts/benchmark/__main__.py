"""Time jstat beside its peers, and print a Markdown table.

    python scripts/benchmark                       # every row
    python scripts/benchmark study --n 77 --p 9    # the rows whose name has "study", at other sizes

Each row runs in a process of its own, so its first call and its peak memory are its own.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from harness import HEADER, describe_machine
from rows import ROWS, run


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("only", nargs="*", help="run the rows whose name contains one of these")
    parser.add_argument("--n", type=int, help="rows of each data set (default: the row's own)")
    parser.add_argument("--p", type=int, help="columns, without the intercept")
    parser.add_argument("--replicates", type=int, help="replicates that jstat runs in a study")
    parser.add_argument("--dtype", choices=["float64", "float32"], default="float64")
    parser.add_argument("--rounds", type=int, default=5, help="timings behind each median")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chosen = [name for name in ROWS if not options.only or any(s in name for s in options.only)]
    if not chosen:
        parser.error(f"no row matches; the rows are {', '.join(ROWS)}")

    context = multiprocessing.get_context("spawn")
    print(HEADER, flush=True)
    for name in chosen:
        with ProcessPoolExecutor(1, context) as process:
            print(process.submit(run, name, options).result(), flush=True)
    print(f"\n{describe_machine()}, {options.dtype}")


if __name__ == "__main__":
    main()
