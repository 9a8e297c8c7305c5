"""What the engine needs from a device: memory, an array library, and teams that run a job."""

from abc import ABC, abstractmethod
from collections.abc import Callable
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
    together: int = 1  # on a card, each block holds this many teams
    shared_bytes: int = 0  # and this much shared memory

    def pad(self, n: Any) -> Any:
        """Round up to a whole number of lanes, with a spare place."""
        return (n // self.width + 1) * self.width


class Device(ABC):
    """One device, for the length of one fit, prediction or search. Not shared between threads.

    Work on a card happens inside ``with device:``, which makes it CuPy's current one.
    """

    name: str
    is_card: bool
    index, model = 0, ""  # of a card
    xp: Any  # NumPy or CuPy
    narrow: Teams
    wide: Teams
    wide_from = MAX_SHARED_ROWS  # a chain with more variables gets a wide team, and help
    budget: int  # bytes
    shared_bytes = 0  # for one block. A device that has any solves in rounds.
    launch_work = float("inf")  # the most multiply-adds in one launch

    def __init__(self) -> None:
        self._scratch: dict[str, Buffer] = {}
        self.n_moves = 0  # of scratch memory or operands, after which prepared jobs are stale

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._drop_scratch()

    def _drop_scratch(self) -> None:
        self._scratch.clear()
        self.n_moves += 1

    def hand_back(self) -> None:  # noqa: B027
        """Let other libraries have the memory that is not in use."""

    def light(self, teams: Teams) -> Teams:
        """Return as many teams of this width as suit a kernel that needs few registers."""
        return teams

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
        """Run a job after the earlier ones. On an interrupt, set ``stop`` and wait for the teams.

        A card may still be at work when this returns, until ``wait`` or ``get``.
        """

    @abstractmethod
    def wait(self) -> None:
        """Return once every job has ended."""

    def multiply(self, left: Buffer, right: Buffer, out: Buffer) -> None:
        """Multiply matrices, or stacks of them, in BLAS. Rows that nothing reads may hold NaN."""
        with np.errstate(all="ignore"):
            self.xp.matmul(left, right, out=out)

    def at_length[T](self, work: Callable[[], T], n_rows: int) -> T:
        """Factorise a matrix of so many rows, in a way that Ctrl-C can end."""
        return interruptibly(work) if n_rows > QUICK_ROWS and not self.is_card else work()

    def scratch(self, purpose: str, n_bytes: int) -> Buffer:
        """Return bytes that the next request for the same purpose reuses: new pages are slow."""
        if purpose not in self._scratch or self._scratch[purpose].size < n_bytes:
            self.n_moves += self._scratch.pop(purpose, None) is not None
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
            self._drop_scratch()
            self.budget //= 2

    def put_records(self, records: NDArray[Any]) -> Buffer:
        """Upload structures as rows of eight-byte words, since CuPy has no structured arrays."""
        words = np.ascontiguousarray(records).reshape(-1).view(np.int64)
        return self.put(words.reshape(*records.shape, records.itemsize // 8))

    def record(self, struct: StructClass, **fields: Any) -> NDArray[Any]:
        """Fill in one structure. A buffer stands for its address, and the caller keeps it alive."""
        values = [
            self.address(value) if getattr(value := fields.get(name, 0), "ndim", 0) else value
            for name in struct.__annotations__
        ]
        return np.array([tuple(values)], dtype_of(struct))
