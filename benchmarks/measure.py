"""Run a command, and report its time and the peak memory of its driver and of its largest worker."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

import cvi_batch

CLI = (sys.executable, "-m", "cvi_batch")


@dataclass
class Cost:
    seconds: float
    driver_mb: float
    worker_mb: float

    def __str__(self):
        return f"{self.seconds:.2f} s, driver {self.driver_mb:.0f} MB, worker {self.worker_mb:.0f} MB"


def peak_mb(pid):
    """The kernel's own high-water mark, so that sampling cannot miss a spike."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000
    return 0


def measure(*command, quiet=True, codes=(0,)):
    start, peaks = time.perf_counter(), {}
    sink = subprocess.DEVNULL if quiet else None
    process = psutil.Popen(list(map(os.fspath, command)), stdout=sink, stderr=sink)
    while True:
        try:
            code = process.wait(0.02 if time.perf_counter() - start < 3 else 0.25)
            break
        except psutil.TimeoutExpired:
            with suppress(psutil.Error):
                for one in (process, *process.children(recursive=True)):
                    peaks[one.pid] = max(peaks.get(one.pid, 0), peak_mb(one.pid))
    if code not in codes:
        raise subprocess.CalledProcessError(code, command)
    return Cost(time.perf_counter() - start, peaks.pop(process.pid, 0), max(peaks.values(), default=0))


def as_command(name, *arguments, **options):
    return measure(*CLI, name, *arguments, *(f"--{key}={value}" for key, value in options.items()))


def as_function(name, *arguments, **options):
    """In this process, without the time to import it."""
    function, start = getattr(cvi_batch, name), time.perf_counter()
    function(*arguments, **options)
    return f"{time.perf_counter() - start:.2f} s"


if __name__ == "__main__":
    print(measure(*sys.argv[1:], quiet=False))
