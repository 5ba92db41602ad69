"""How many workers this machine has room for, within the limits of its container or service."""

from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path

from dask import system as dask_system
from distributed import system as distributed_system

WORKER_BYTES = DRIVER_BYTES = 1e9
GPU_WORKER_BYTES = 2e9
# Each worker on a GPU holds its own PyTorch and a gigabyte of the card, so there are few, with a thread for each core.
CORES_OF_A_GPU_WORKER = 4
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def default_workers(on_gpu: bool) -> int:
    by_cores = ceil(cores() / (CORES_OF_A_GPU_WORKER if on_gpu else 1))
    return min(by_cores, most_workers(on_gpu))


def worker_bytes(on_gpu: bool) -> float:
    return GPU_WORKER_BYTES if on_gpu else WORKER_BYTES


def most_workers(on_gpu: bool) -> int:
    """That the memory has room for."""
    return max(int((memory() - DRIVER_BYTES) // worker_bytes(on_gpu)), 1)


def memory() -> int:
    """Dask sees only a limit at the top of the control groups. That of a systemd service or a batch job lies deeper."""
    limits = [numbers[0] for numbers in _limits("memory", "memory.max", "memory.high", "memory.limit_in_bytes")]
    return min([distributed_system.MEMORY_LIMIT, *limits])


def cores() -> int:
    quotas = [ceil(quota / period) for quota, period in _limits("cpu", "cpu.max")]
    return min([dask_system.CPU_COUNT, *quotas])


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in each such file of this process's control group, and of those above it."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):  # version 2 names none
            continue
        group = Path(path.lstrip("/"))
        for file in (GROUPS / controllers / folder / name for folder in (group, *group.parents) for name in names):
            with suppress(OSError, ValueError):  # with no limit, it says "max"
                yield [int(word) for word in file.read_text().split()]
