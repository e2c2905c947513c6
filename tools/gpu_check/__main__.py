"""Compare the agent with PyTorch's profiler, and then run the frameworks' workloads under it."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from frameworks.runs import WORKLOADS
from tools.gpu_check.comparison import compare
from tools.gpu_check.counts import CheckError
from tools.gpu_check.machine import describe_machine
from tools.gpu_check.report import print_report
from tools.gpu_check.runner import observe
from tools.gpu_check.workloads import check_workload

SHORT_RUN_STEPS = 5
LONG_RUN_STEPS = 55


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_check", description=__doc__)
    parser.add_argument(
        "--python", default=sys.executable, metavar="PATH", help="the interpreter that has torch"
    )
    parser.add_argument(
        "--keep", type=Path, metavar="DIRECTORY", help="leave the recordings and traces here"
    )
    parser.add_argument(
        "--workloads", nargs="*", choices=WORKLOADS, default=list(WORKLOADS), help="default: all"
    )
    options = parser.parse_args(arguments)
    try:
        machine = describe_machine(options.python)
        with tempfile.TemporaryDirectory() as scratch:
            directory = options.keep or Path(scratch)
            short = observe(options.python, SHORT_RUN_STEPS, directory)
            long = observe(options.python, LONG_RUN_STEPS, directory)
    except CheckError as error:
        print(f"gpu-check failed, and compared nothing: {error}", file=sys.stderr)
        return 2
    rows = compare(short, long)
    print_report(machine, rows)
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch:
        # The workloads run in a folder of their own.
        python = str(Path(shutil.which(options.python) or options.python).absolute())
        for name in options.workloads:
            outcomes.append(outcome := check_workload(name, python, options.keep or Path(scratch)))
            print(f"{name}: {'ok, ' * outcome.has_passed}{outcome.text}", flush=True)
    if any(row.problem for row in rows) or any(o.has_run and not o.has_passed for o in outcomes):
        return 1
    return 0 if all(outcome.has_run for outcome in outcomes) else 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
