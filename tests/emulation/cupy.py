"""The few parts of CuPy that the host code calls. Anything else fails, as do host arrays."""

import re
from pathlib import Path
from types import ModuleType, SimpleNamespace

from gpusvm.kernels import jobs


class CUDARuntimeError(RuntimeError):
    pass


class DeviceArray:
    """Offers no indexing and no arithmetic, so the host cannot treat it as its own."""

    def __init__(self, array):
        assert array.dtype.kind in "fiu", "CuPy has no structured arrays"
        self._array, self.size, self.nbytes = array, array.size, array.nbytes
        self.data = SimpleNamespace(ptr=array.ctypes.data if array.size else 0)

    def get(self):
        return self._array.copy()

    def set(self, array, stream=None):
        assert (array.dtype, array.shape) == (self._array.dtype, self._array.shape)
        self._array[...] = array

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")


def make_cupy(card, n_cards=1, free_bytes=2**26):
    current = []

    class Device:
        attributes = {"MultiProcessorCount": 1}
        mem_info = free_bytes, free_bytes

        def __init__(self, index):
            self.id = index

        def __enter__(self):
            current.append(self.id)

        def __exit__(self, *_):
            current.pop()

    def count():
        if not n_cards:
            raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
        return n_cards

    def empty(shape, dtype):
        assert current, "no card was chosen"
        return DeviceArray(card.memory.allocate(shape, dtype))

    def asarray(array):
        copy = empty(array.shape, array.dtype)
        copy.set(array)
        return copy

    class RawModule:
        def __init__(self, *, path):
            self._ptx = Path(path).read_text()

        def get_function(self, name):
            declared = re.search(rf"\.entry {name}\(([^)]*)\)", self._ptx)[1]
            sizes = [int(bits) // 8 for bits in re.findall(r"\.param \.\w(\d+)", declared)]

            def launch(grid, block, args):
                assert current, "no card was chosen"
                assert [arg.itemsize for arg in args] == sizes
                assert block == (jobs.WARP,)
                assert type(grid[0]) is int
                card.launch(getattr(jobs, name), *grid, int(args[0]))

            return launch

    stream = SimpleNamespace(done=True, synchronize=lambda: None)
    cupy = ModuleType("cupy")
    cupy.empty, cupy.asarray, cupy.RawModule = empty, asarray, RawModule
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_bytes=lambda: 0)
    cupy.cuda = SimpleNamespace(
        Device=Device,
        Stream=lambda non_blocking: stream,
        get_current_stream=lambda: stream,
        runtime=SimpleNamespace(getDeviceCount=count, CUDARuntimeError=CUDARuntimeError),
    )
    return cupy
