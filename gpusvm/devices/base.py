"""What the engine needs from a device: memory, an array library, and teams that run a job."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpusvm.kernels.jobs import MAX_SHARED_ROWS
from gpusvm.kernels.structs import StructClass, dtype_of

from .waiting import interruptibly

type Buffer = Any  # an array in a device's memory
MEMORY_SHARE = 0.5  # of the free memory: the default budget
QUICK_ROWS = 1000  # LAPACK is done with a matrix of this size within a second


class BudgetError(MemoryError):
    """The budget is too small for the least that some work needs."""


def _size(n_bytes: float) -> str:
    """Round up, so that a limit of this size is enough."""
    unit, name = (2**30, "GiB") if n_bytes >= 2**30 else (2**20, "MiB")
    return f"{np.ceil(10 * n_bytes / unit) / 10:.1f} {name}"


class Teams(NamedTuple):
    """One kind of team on a device."""

    width: int  # arrays are padded to this many lanes
    most: int  # how many can usefully run at once

    def pad(self, n: Any) -> Any:
        """Round up to a whole number of lanes, with a spare place."""
        return (n // self.width + 1) * self.width


class Device(ABC):
    """One device, for the length of one fit, prediction or search. Not shared between threads.

    Work on a card happens inside ``with device:``, which makes it CuPy's current one.
    """

    name: str
    is_card: bool
    xp: Any  # NumPy or CuPy
    narrow: Teams
    wide: Teams
    wide_from = MAX_SHARED_ROWS  # a chain with more variables gets a wide team, and help
    budget: int  # bytes

    def __init__(self) -> None:
        self._scratch: dict[str, Buffer] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.clear()

    def put(self, array: NDArray[Any]) -> Buffer:
        """Make a host array readable by kernels, in C order."""
        return self.xp.asarray(np.ascontiguousarray(array))

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Buffer:
        return self.xp.empty(shape, dtype)

    @abstractmethod
    def get(self, buffer: Buffer) -> NDArray[Any]:
        """Return a buffer's contents on the host."""

    @abstractmethod
    def address(self, buffer: Buffer) -> int:
        """Return the pointer by which kernels know a buffer. The caller keeps the buffer alive."""

    @abstractmethod
    def launch(self, job: StructClass, address: int, teams: Teams, stop: Buffer) -> None:
        """Run a job to its end. On an interrupt, set ``stop`` and wait for the teams to return."""

    def at_length[T](self, work: Callable[[], T], n_rows: int) -> T:
        """Factorise a matrix of so many rows, in a way that Ctrl-C can end."""
        return interruptibly(work) if n_rows > QUICK_ROWS and not self.is_card else work()

    def scratch(self, purpose: str, n_bytes: int) -> Buffer:
        """Return bytes that the next request for the same purpose reuses: new pages are slow."""
        if purpose not in self._scratch or self._scratch[purpose].size < n_bytes:
            self._scratch.pop(purpose, None)
            self._scratch[purpose] = self.empty(n_bytes, np.uint8)
        return self._scratch[purpose]

    def require(self, n_bytes: float, work: str, advice: str = "") -> None:
        """Refuse work that cannot fit, with the limit that it needs."""
        if n_bytes > self.budget:
            raise BudgetError(
                f"{work} needs a memory limit of at least {_size(n_bytes)} on {self.name}, and has "
                f"{_size(self.budget)}. {advice}".strip()
            )

    def retrying[T](self, work: Callable[[], T]) -> T:
        """Do work that sizes itself by the budget, halving that whenever memory runs out."""
        while True:
            try:
                return work()
            except MemoryError as error:  # as CuPy's is too
                if isinstance(error, BudgetError) or self.budget < 2**20:
                    raise
            self._scratch.clear()
            self.budget //= 2

    def put_records(self, records: NDArray[Any]) -> Buffer:
        """Upload structures as rows of eight-byte words, since CuPy has no structured arrays."""
        words = np.ascontiguousarray(records).reshape(-1).view(np.int64)
        return self.put(words.reshape(*records.shape, records.itemsize // 8))

    def run(self, job: StructClass, n_tasks: int, teams: Teams, **fields: Any) -> None:
        Launch(self, job, n_tasks, teams, **fields).run()


class Launch:
    """A job's tasks, ready to run. A field may be given as a number, a buffer or structures."""

    def __init__(
        self, device: Device, job: StructClass, n_tasks: int, teams: Teams, **fields: Any
    ) -> None:
        self._buffers = {
            name: device.put_records(value) if value.dtype.names else value
            for name, value in fields.items()
            if getattr(value, "ndim", 0)
        }
        self._counter, stop = (device.put(np.zeros(1, np.int32)) for _ in range(2))
        record = np.zeros(1, dtype_of(job))
        record["queue"] = (n_tasks, device.address(self._counter), device.address(stop))
        for name, value in fields.items():
            record[name] = device.address(self._buffers[name]) if name in self._buffers else value
        self._words, self._queue = device.put_records(record), record["queue"]["n_tasks"]
        self._launch = partial(device.launch, job, device.address(self._words), teams, stop)

    def run(self) -> None:
        self._launch()  # as a method, it keeps the buffers alive meanwhile

    def run_first(self, n_tasks: int) -> None:
        """Run the first tasks again. Only the CPU sees such a change."""
        self._queue[0], self._counter[0] = n_tasks, 0
        self.run()


def column(words: Buffer, struct: StructClass, name: str) -> Buffer:
    """Return a view of one field of structures that are held as words."""
    fields: Any = dtype_of(struct).fields
    kind, offset = fields[name]
    return words.view(kind)[..., offset // 8]
