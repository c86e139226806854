"""`python -m tests.engines.faults kills|soak` prints its counts, and exits 1 if anything went wrong."""

import argparse
import math
import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.engines.faults.kills import KILLS, LOST_REPLIES, withstand
from tests.engines.faults.load import running_load
from tests.engines.faults.sizes import SIZES, embedded
from tests.engines.faults.soak import soak

PLANS = {
    "embedded": {"server": 70, "worker": 90, "flight": 30, "duckdb": 40, "full disk": 5, LOST_REPLIES: 3},
    "scaled": {"server": 100, "worker": 100, "flight": 30, "duckdb": 40}
    | {"database restart": 4, "storage outage": 4, LOST_REPLIES: 3},
}
_SOAK_SLOWNESS = 4
report = partial(print, flush=True)


def run_kills(options, folder):
    faults, dealt = [], Counter()
    for size in options.sizes:
        counts = {fault: math.ceil(count * options.share) for fault, count in PLANS[size].items()}
        with SIZES[size](folder / size, options.seed) as site, running_load(site) as load:
            dealt += withstand(load, counts, report=report)
        faults += [f"{size}: {fault}" for fault in site.faults]
        faults += [f"{size}: the {fault} was not dealt, because {reason}" for fault, reason in site.skipped.items()]
    report(f"{sum(dealt[kind] for kind in KILLS)} kills, each of a process at work. In all: {dict(dealt)}")
    return faults


def run_soak(options, folder):
    makers = SIZES | {"embedded": partial(embedded, on_small_disk=False)}
    with ExitStack() as stack:
        sites = [stack.enter_context(makers[size](folder / size, options.seed)) for size in options.sizes]
        loads = [stack.enter_context(running_load(site, _SOAK_SLOWNESS)) for site in sites]
        # No `with`, which would wait out the soak after a Ctrl-C.
        list(ThreadPoolExecutor().map(lambda load: soak(load, 1800 * options.share, report), loads))
    return [f"{site.size}: {fault}" for site in sites for fault in site.faults]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.engines.faults", description=__doc__)
    parser.add_argument("form", choices=["kills", "soak"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sizes", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--share", type=float, default=1, help="of the 500 kills, or of the 30 minutes")
    options, began = parser.parse_args(), time.monotonic()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every start would compile the source again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="lakeward-faults-"))
    report(f"Seed {options.seed}. The logs are in {folder}, and stay there if anything goes wrong.")
    faults = Counter({"kills": run_kills, "soak": run_soak}[options.form](options, folder))
    for fault, count in faults.most_common(50):
        report(f"FAULT ({count}) {fault}")
    report(f"{faults.total()} faults, in {(time.monotonic() - began) / 60:.1f} minutes.")
    if not faults:
        shutil.rmtree(folder)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
