"""What the engine needs from a device: memory, and teams that run a job."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpusvm.kernels.structs import Struct, dtype_of

Buffer: TypeAlias = Any  # an array in a device's memory
MEMORY_SHARE = 0.5  # of the free memory: the default budget


class Device(ABC):
    """One device, for the length of one fit, prediction or search. Not shared between threads."""

    name: str
    n_teams: int  # how many tasks can usefully run at once
    budget: int  # bytes

    def __init__(self) -> None:
        self._scratch: dict[str, Buffer] = {}

    @abstractmethod
    def put(self, array: NDArray[Any]) -> Buffer:
        """Make a host array readable by kernels, in C order."""

    @abstractmethod
    def get(self, buffer: Buffer) -> NDArray[Any]:
        """Return a buffer's contents on the host."""

    @abstractmethod
    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Buffer:
        """Allocate a buffer."""

    @abstractmethod
    def address(self, buffer: Buffer) -> int:
        """Return the pointer by which kernels know a buffer. The caller keeps the buffer alive."""

    @abstractmethod
    def launch(self, job: type[Struct], address: int, n_teams: int, stop: Buffer) -> None:
        """Run a job to its end. On an interrupt, set ``stop`` and wait for the teams to return."""

    def scratch(self, purpose: str, n_bytes: int) -> Buffer:
        """Return bytes that the next request for the same purpose reuses: new pages are slow."""
        if purpose not in self._scratch or self._scratch[purpose].size < n_bytes:
            self._scratch.pop(purpose, None)
            self._scratch[purpose] = self.empty(n_bytes, np.uint8)
        return self._scratch[purpose]

    def put_records(self, records: NDArray[Any]) -> Buffer:
        """Upload structures as bytes, since CuPy has no structured arrays."""
        return self.put(np.ascontiguousarray(records).reshape(-1).view(np.uint8))

    def run(self, job: type[Struct], n_tasks: int, spaces: NDArray[Any], **fields: Any) -> None:
        """Run ``n_tasks`` tasks on as many teams as there are work spaces."""
        counter, stop = self.put(np.zeros(1, np.int32)), self.put(np.zeros(1, np.int32))
        space_records = self.put_records(spaces)
        record = np.zeros(1, dtype_of(job))
        record["queue"] = (n_tasks, self.address(counter), self.address(stop))
        for name, value in {"spaces": self.address(space_records), **fields}.items():
            record[name] = value
        uploaded = self.put_records(record)
        self.launch(job, self.address(uploaded), len(spaces), stop)
