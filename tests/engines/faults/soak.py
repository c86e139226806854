"""The same load with no faults: nothing fails, and no process grows."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from statistics import median

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.engines.faults import checks
from tests.engines.faults.load import StuckError

_SAMPLES = 180
_ALLOWED = {"MB": (8, 0.05), "descriptors": (4, 0.1), "threads": (4, 0.1)}
"""By how much a measure may rise and still be flat: this many, or this share of it if that is more."""


def measure(process):
    """Memory is what the process has written to, without the libraries and files that it has only mapped."""
    memory = process.memory_info()
    return {
        "seconds": sum(process.cpu_times()[:2]),
        "MB": (memory.rss - memory.shared) / 2**20,
        "descriptors": process.num_fds(),
        "threads": process.num_threads(),
    }


def growth(samples):
    """For each measure, its median in the second third of the time and in the last. The first is for warming up."""
    third = len(samples) // 3
    thirds = samples[-2 * third : -third], samples[-third:]
    return {unit: [median(each[unit] for each in part) for part in thirds] for unit in _ALLOWED}


def rises(samples):
    return [
        f"{before:.0f} to {after:.0f} {unit}"
        for unit, (before, after) in growth(samples).items()
        if after - before > max(_ALLOWED[unit][0], _ALLOWED[unit][1] * before)
    ]


def soak(load, seconds, report=print):
    site, samples = load.site, {}
    try:
        samples = watch(load, seconds)
        checks.check(load)
    except StuckError as error:
        site.complain(f"stuck {error}")
    site.faults += failures(load)
    cores = sum(taken[-1]["seconds"] - taken[0]["seconds"] for taken in samples.values()) / seconds
    report("\n".join([f"{site.size}: Lakeward used {cores:.2f} cores", *checks.summary(load), *_judge(site, samples)]))


def watch(load, seconds, count=_SAMPLES):
    """Returns each process's samples."""
    load.wait_until_all_work()
    samples, began = defaultdict(list), time.monotonic()
    for number in range(1, count + 1):
        time.sleep(max(0, began + seconds * number / count - time.monotonic()))
        _sample(load.site, samples)
    return samples


def failures(load):
    """With no faults, no step has a setback, no answer is a 5xx, and no process logs an error."""
    site = load.site
    statuses = (site.front.statuses + site.back.statuses) | _answered(site)
    return [
        *(f"{each.name} had {each.setbacks} setbacks" for each in load.activities if each.setbacks),
        *(f"{count} answers had the status {status}" for status, count in statuses.items() if status >= 500),
        *(f"logged {count} times: {event}" for event, count in checks.logged(site, "error", "critical").items()),
    ]


def _answered(site):
    """By the servers' own count, which includes what a worker asks of its server past the proxies."""
    statuses = Counter()
    for server in site.servers:
        for family in text_string_to_metric_families(httpx.get(f"{server.url}/metrics", verify=False).text):
            for sample in family.samples if family.name == "lakeward_http_requests" else ():
                statuses[int(sample.labels["status"])] += int(sample.value)
    assert statuses[200], "The servers have counted no requests"
    return statuses


def _sample(site, samples):
    for service in site.services:
        top = psutil.Process(service.pid)
        for process in (top, *top.children(recursive=True)):
            with suppress(psutil.Error, IndexError):
                module = process.cmdline()[3].removeprefix("lakeward.")
                samples[f"{service.name}: {module} {process.pid}"].append(measure(process))


def _judge(site, samples):
    """A process that ends is logged as an error. One that starts late, as a pool fills, has too few samples."""
    for name, taken in sorted(samples.items()):
        if len(taken) < _SAMPLES * 2 / 3:
            yield f"  {name:<36} was there for only {len(taken)} of {_SAMPLES} samples"
            continue
        site.faults += [f"{name} rose from {rise}" for rise in rises(taken)]
        yield f"  {name:<36} " + ", ".join(f"{a:.0f} to {b:.0f} {unit}" for unit, (a, b) in growth(taken).items())
