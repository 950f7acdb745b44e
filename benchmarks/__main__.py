"""Runs the benchmarks, each on servers of its own, and prints every figure beside its target."""

import argparse
import json
import math
import os
import resource
import shutil
import sys
import time
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytest
import uvloop

from benchmarks import (
    backlogs,
    chats,
    comparison,
    conversations,
    costs,
    database_size,
    endurance,
    scaling,
    sizes,
    timed,
    upgrade,
    waiting,
)
from benchmarks.machine import describe_machine
from benchmarks.report import Run

BENCHMARKS = {
    benchmark.__name__.replace("_", "-"): benchmark
    for benchmark in (
        comparison.peers,
        costs.cost,
        costs.realistic_job,
        chats.chats,
        scaling.workers,
        waiting.approvals,
        waiting.waiting_calls,
        waiting.slow_model,
        waiting.streams,
        sizes.wide_step,
        sizes.large_results,
        conversations.long_conversation,
        backlogs.fairness,
        backlogs.behind_a_limit,
        timed.waiting_for_time,
        timed.firings,
        scaling.pgbouncer,
        scaling.two_orchestrators,
        database_size.million,
        upgrade.migration,
        endurance.soak,
    )
}
# The harness raises these for a program that is not installed.
_NOT_INSTALLED = (pytest.skip.Exception, pytest.fail.Exception)


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a number above 0")
    return float(text)


def read_options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:<19}{benchmark.__doc__}" for name, benchmark in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"benchmarks:\n{listing}\n\nThe exit status is 1 if a target is missed, and 2 if a run fails.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    option = parser.add_argument
    option("names", nargs="*", metavar="NAME", help="which to run (default: all)")
    option("--skip", action="append", default=[], metavar="NAME", help="leave one out")
    option("--scale", type=positive, default=1.0, help="multiplies sizes and durations; try 0.05")
    option("--soak-minutes", type=positive, default=15.0, metavar="N", help="default: 15")
    option("--json", type=Path, metavar="FILE", help="write the figures here too")
    option(
        "--peers-python",
        default=os.environ.get("PEERS_PYTHON") or sys.executable,
        metavar="PATH",
        help="a Python with benchmarks/requirements.txt (default: $PEERS_PYTHON, or this one)",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names + options.skip if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}: choose from {', '.join(BENCHMARKS)}")
    if not (found := shutil.which(options.peers_python)):
        parser.error(f"--peers-python: {options.peers_python!r} is not a program")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {str(options.json.parent)!r}")
    options.peers_python = os.path.abspath(found)
    return options


def perform(name: str, options: argparse.Namespace) -> dict[str, Any]:
    print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
    run, started = Run(options.scale, options.peers_python, options.soak_minutes), time.perf_counter()
    error = None
    try:
        uvloop.run(BENCHMARKS[name](run))
    except (Exception, *_NOT_INSTALLED) as raised:
        cause: BaseException = raised
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        traceback.print_exception(cause)
        error = f"{type(cause).__name__}: {cause}"
    missed = any(figure.met is False for figure in run.figures)
    return {
        "verdict": "FAILED" if error else "MISSED" if missed else "met",
        "seconds": round(time.perf_counter() - started),
        "error": error,
        "figures": [asdict(figure) for figure in run.figures],
        "notes": run.notes,
        "curve": run.curve,
    }


def main() -> int:
    options = read_options()
    # A thousand streams need more descriptors than the usual limit, here and in the model's process.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    try:
        machine = describe_machine()
    except _NOT_INSTALLED as missing:
        print(f"The benchmarks need PostgreSQL and Redis: {missing}.", file=sys.stderr)
        return 2
    print("\n".join(f"{name}: {value}" for name, value in machine.items()))

    results = {}
    for name in options.names or BENCHMARKS:
        if name not in options.skip:
            results[name] = perform(name, options)
            if options.json:
                document = {"machine": machine, "scale": options.scale, "benchmarks": results}
                options.json.write_text(json.dumps(document, indent=1) + "\n")

    print()
    for name, result in results.items():
        has_target = result["error"] or any(figure["target"] for figure in result["figures"])
        print(f"{name:<19}{result['verdict'] if has_target else 'measured':<9}{result['seconds']:>5} s")
    if options.scale != 1:
        print(f"The targets are set for scale 1. At {options.scale:g}, these verdicts are only a trial.")
    verdicts = {result["verdict"] for result in results.values()}
    return 2 if "FAILED" in verdicts else 1 if "MISSED" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
