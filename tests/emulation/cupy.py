"""The parts of CuPy that the host code calls. Anything else fails, as does mixing in host arrays.

CuPy's functions take device arrays and scalars, and never a list or a NumPy array.
"""

import operator
import re
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

from gpusvm.kernels import jobs

FUNCTIONS = "arange ascontiguousarray exp matmul stack"
METHODS = "argmax astype copy fill max mean ravel reshape sum transpose var view"
OPERATORS = "add sub mul matmul truediv mod and or lt le gt ge eq ne"
ILLEGAL_ADDRESS, DEFAULT_SHARED_BYTES = 700, 48 * 1024


class CUDARuntimeError(RuntimeError):
    __module__ = "cupy_backends.cuda.api.runtime"


class CUDADriverError(RuntimeError):
    __module__ = "cupy_backends.cuda.api.driver"


class CUBLASError(RuntimeError):
    __module__ = "cupy_backends.cuda.libs.cublas"


class OutOfMemoryError(MemoryError):
    __module__ = "cupy.cuda.memory"


class Pool:
    """CuPy's pool keeps what it has been given back, where no other allocator can have it."""

    def __init__(self):
        self.reserve, self.allocator = 0, self.malloc

    def malloc(self, n_bytes):
        self.reserve = max(self.reserve, n_bytes)

    def free_bytes(self):
        return self.reserve

    total_bytes = free_bytes

    def free_all_blocks(self):
        self.reserve = 0


def make_cupy(
    card,
    n_cards=1,
    free_bytes=2**27,
    real_bytes=None,
    n_multiprocessors=1,
    shared_bytes=2**16,
    interpret=False,
):
    """``real_bytes`` is less than ``free_bytes`` when another process takes memory meanwhile.

    With ``interpret``, launches run the shipped PTX itself. Otherwise they run the kernels' Python,
    and a block may be narrower than the one that is shipped.
    """
    current, uploads, downloads, faults = [], [], [], []

    def synchronize():
        """A kernel's fault shows only after its launch has returned, and then for good."""
        if faults:
            raise CUDARuntimeError("cudaErrorIllegalAddress: an illegal memory access")

    def unwrap(value):
        if isinstance(value, np.ndarray):
            raise TypeError("Unsupported type <class 'numpy.ndarray'>")
        if isinstance(value, list | tuple):
            return type(value)(map(unwrap, value))
        return value._array if isinstance(value, ndarray) else value

    def on_card(function):
        def call(*args, **options):
            assert current, "no card was chosen"
            result = function(*unwrap(args), **{k: unwrap(v) for k, v in options.items()})
            if isinstance(result, tuple):
                return tuple(map(ndarray, result))
            return ndarray(np.asarray(result)) if hasattr(result, "dtype") else result

        return call

    class ndarray:
        __array_ufunc__ = None

        def __init__(self, array):
            assert array.dtype.kind in "biuf", "CuPy has no structured or text arrays"
            card.memory.adopt(array)
            cupy.pool.allocator(array.nbytes)
            if card.memory.n_bytes() > (real_bytes or np.inf):
                raise OutOfMemoryError(f"Out of memory allocating {array.nbytes:,} bytes")
            self._array, self.device = array, SimpleNamespace(id=current[-1] if current else 0)
            self.data = SimpleNamespace(ptr=array.ctypes.data if array.size else 0)
            for name in "dtype", "nbytes", "ndim", "shape", "size", "strides":
                setattr(self, name, getattr(array, name))

        def get(self):
            synchronize()
            downloads.append(self.nbytes)
            return self._array.copy()

        def set(self, array, stream=None):
            assert (array.dtype, array.shape) == (self.dtype, self.shape)
            uploads.append(array.nbytes)
            self._array[...] = array

        def __len__(self):
            return len(self._array)

        def __iter__(self):
            return (self[index] for index in range(len(self)))

        def __array__(self, *_, **__):
            raise TypeError("Implicit conversion to a NumPy array is not allowed")

        def __bool__(self):
            raise AssertionError("this would wait for the card")

        def __float__(self):
            return float(self.get())

        T = property(on_card(np.transpose))
        __getitem__, __setitem__ = on_card(operator.getitem), on_card(operator.setitem)
        __neg__ = on_card(operator.neg)

    for name in METHODS.split():
        setattr(ndarray, name, on_card(getattr(np.ndarray, name)))
    for name in OPERATORS.split():
        for special in f"__{name}__", f"__r{name}__":
            if hasattr(np.ndarray, special):
                setattr(ndarray, special, on_card(getattr(np.ndarray, special)))

    class Device:
        attributes = {
            "MultiProcessorCount": n_multiprocessors,
            "MaxRegistersPerMultiprocessor": 2**16,
            "MaxThreadsPerMultiProcessor": 256,  # far fewer than any card's, to be quick
            "MaxBlocksPerMultiprocessor": 4,
            "MaxSharedMemoryPerBlockOptin": shared_bytes,
            "SingleToDoublePrecisionPerfRatio": 32,
        }
        mem_info = free_bytes, free_bytes
        compute_capability = "90"

        def __init__(self, index):
            self.id = index

        def __enter__(self):
            current.append(self.id)
            return self

        def __exit__(self, *_):
            current.pop()

    def count():
        if not n_cards:
            raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
        return n_cards

    def asarray(array, dtype=None):
        if not isinstance(array, ndarray):
            uploads.append(np.asarray(array).nbytes)
        return on_card(lambda: np.array(getattr(array, "_array", array), dtype))()

    class RawModule:
        def __init__(self, *, path):
            self._asked = int(re.search(r"(\d+).ptx", path)[1])
            self._ptx = Path(path.replace("64.ptx", "256.ptx")).read_text()

        def get_function(self, name):
            declared = re.search(rf"\.entry {name}\(([^)]*)\)", self._ptx)[1]
            sizes = [int(bits) // 8 for bits in re.findall(r"\.param \.\w(\d+)", declared)]
            fixed = re.search(r"\.reqntid (\d+)", self._ptx)
            width = int(fixed[1]) if fixed and interpret else self._asked

            def launch(grid, block, args, shared_mem=0):
                assert current, "no card was chosen"
                assert [arg.itemsize for arg in args] == sizes
                assert [type(size) for size in (*grid, *block, shared_mem)] == [int] * 4
                if not (
                    grid[0] > 0
                    and block[0] == width
                    and block[1] <= (1 if fixed else 32)
                    and shared_mem <= launch.max_dynamic_shared_size_bytes <= shared_bytes
                ):
                    raise CUDADriverError("CUDA_ERROR_INVALID_VALUE: invalid argument")
                ptx = interpret and self._ptx
                if not faults:
                    card.launch(getattr(jobs, name), *grid, block, int(args[0]), shared_mem, ptx)

            launch.max_dynamic_shared_size_bytes = min(DEFAULT_SHARED_BYTES, shared_bytes)
            return launch

    linalg_modes = ["ignore"]

    @contextmanager
    def errstate(*, linalg):
        linalg_modes.append(linalg)
        try:
            yield
        finally:
            linalg_modes.pop()

    def factorise(function):
        """By default CuPy ignores cuSOLVER's status, so a matrix that LAPACK refuses gives NaN."""

        def call(matrix, *sides):
            try:
                return function(matrix, *sides)
            except np.linalg.LinAlgError:
                if linalg_modes[-1] == "raise":
                    raise
                return sides[0] * np.nan if sides else (matrix[0] * np.nan, matrix * np.nan)

        return on_card(call)

    stream = SimpleNamespace(ptr=0, synchronize=synchronize)
    cupy = ModuleType("cupy")
    vars(cupy).update({name: on_card(getattr(np, name)) for name in FUNCTIONS.split()})
    cupy.__version__, cupy.downloads, cupy.ndarray = "emulated", downloads, ndarray
    cupy.uploads, cupy.faults = uploads, faults
    cupy.empty, cupy.asarray, cupy.RawModule = on_card(card.memory.allocate), asarray, RawModule
    cupy.linalg = SimpleNamespace(eigh=factorise(np.linalg.eigh), solve=factorise(np.linalg.solve))
    pool = cupy.pool = Pool()
    cupy.get_default_memory_pool = lambda: pool
    cupy.extras = ModuleType("cupyx")
    cupy.extras.errstate = errstate
    cupy.cuda = SimpleNamespace(
        Device=Device,
        get_allocator=lambda: pool.allocator,
        driver=SimpleNamespace(CUDADriverError=CUDADriverError),
        Stream=lambda non_blocking: stream,
        get_current_stream=lambda: stream,
        runtime=SimpleNamespace(
            getDeviceCount=count,
            streamQuery=lambda stream: ILLEGAL_ADDRESS if faults else 0,
            getDeviceProperties=lambda index: {"name": b"Emulated card"},
            driverGetVersion=lambda: 13000,
            CUDARuntimeError=CUDARuntimeError,
        ),
    )
    return cupy
