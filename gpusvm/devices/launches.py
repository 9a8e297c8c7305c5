"""Hands jobs and their inputs to a device."""

import math
from itertools import accumulate
from typing import Any

import numpy as np

from gpusvm.kernels.structs import StructClass, dtype_of

from .base import Buffer, Device, Teams


class Launch:
    """A job that can be run many times. A field is given as a number, a buffer or structures."""

    def __init__(self, device: Device, job: StructClass, teams: Teams, **fields: Any) -> None:
        self._device, self._job, self._teams = device, job, teams
        self._flags = device.put(np.zeros(2, np.int32))  # the next task, and whether to stop
        first, self._stop, self._end = device.address(self._flags), self._flags[1:], 0
        for name, value in fields.items():
            if type(value) is np.ndarray and value.dtype.names:
                fields[name] = device.put_records(value)
        self._fields = fields  # which keeps the buffers alive
        self._words = device.put_records(device.record(job, queue=(0, first, first + 4), **fields))
        self._address = device.address(self._words)

    def start(self, n_tasks: float = float("inf")) -> None:
        """Start no more teams than there are tasks, for a job that has no queue."""
        teams = self._teams
        teams = teams if n_tasks >= teams.most else Teams(teams.width, int(n_tasks), *teams[2:])
        self._device.launch(self._job, self._address, teams, self._stop)

    def run_queue(self, n_tasks: int, task_work: float = 0) -> None:
        """Run the first tasks of a queue, each of so many multiply-adds, in bounded launches."""
        device, step = self._device, max(n_tasks, 1)
        if n_tasks * task_work > device.launch_work:
            step = max(1, int(device.launch_work // task_work))
        for first in range(0, n_tasks, step):
            if first:
                device.wait()
            self._flags.fill(0)
            if first:
                self._flags[0] = first
            if self._end != (end := min(first + step, n_tasks)):
                self._words[0, 0] = self._end = end  # the queue comes first, and its length in it
            self.start()


class Mirror:
    """Arrays on the host, with copies on a device that one upload brings up to date."""

    def __init__(self, device: Device, arrays: dict[str, tuple[tuple[int, ...], Any]]) -> None:
        sizes = [math.prod(shape) * np.dtype(kind).itemsize for shape, kind in arrays.values()]
        *starts, end = accumulate((-(-size // 8) * 8 for size in sizes), initial=0)
        self._bytes = np.zeros(end, np.uint8)
        self._copy: Buffer = device.empty(end, np.uint8) if device.is_card else self._bytes
        self.host = {
            name: np.ndarray(shape, kind, self._bytes, start)
            for (name, (shape, kind)), start in zip(arrays.items(), starts, strict=True)
        }
        first = device.address(self._copy)
        self.addresses = {name: first + start for name, start in zip(arrays, starts, strict=True)}

    def send(self) -> None:
        if self._copy is not self._bytes:
            self._copy.set(self._bytes)

    def words(self, name: str) -> Buffer:
        """Return the device's copy of an array of structures, as ``put_records`` would."""
        array, start = self.host[name], self.addresses[name] - next(iter(self.addresses.values()))
        own = self._copy[start : start + array.nbytes].view(np.int64)
        return own.reshape(*array.shape, array.itemsize // 8)


def column(words: Buffer, struct: StructClass, name: str) -> Buffer:
    """Return a view of one field of structures that are held as words."""
    fields: Any = dtype_of(struct).fields
    kind, offset = fields[name]
    return words.view(kind)[..., offset // 8]
