"""Device memory with bounds checks and a race detector, in place of ``kernels/pointers.py``."""

import bisect
import ctypes
import weakref
from functools import cache

import numpy as np
from gpusvm.kernels.structs import Struct, dtype_of, pointee

_C_TYPES = {
    np.float32: (ctypes.c_float, np.float32),
    np.float64: (ctypes.c_double, np.float64),
    float: (ctypes.c_double, np.float64),
    np.int32: (ctypes.c_int32, int),
    int: (ctypes.c_int64, int),
}


class KernelFault(AssertionError):
    """Something that is undefined on a card."""


class Memory:
    """Knows the live allocations, and who touched each address."""

    def __init__(self):
        self.allocations = weakref.WeakValueDictionary()
        self.block = self.lane = None
        self.begin_launch()

    def begin_launch(self):
        self.writers = {}  # by address: the block that stored it last, and when that fenced
        self.walls = []  # where the arrays of the work spaces begin, inside one allocation
        self._clock, self._spans = 0, {}

    def allocate(self, shape, dtype):
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8).fill(0xFF)  # unwritten memory reads as NaN or -1
        return array

    def adopt(self, array):
        """Let kernels use an array, for as long as it or a view of it lives."""
        owner = array if array.base is None else array.base
        self.allocations[owner.ctypes.data] = owner

    def n_bytes(self):
        return sum(array.nbytes for array in self.allocations.values())

    def fence(self):
        """Release this block's stores, and acquire those that others have released."""
        self._clock += 1
        self.block.fenced_at = self._clock
        for address in self.block.unfenced:
            self.writers[address] = self.block, self._clock
        self.block.unfenced = []

    def span(self, address):
        """Return the range that a pointer with this value may move in."""
        if address not in self._spans:
            begin = end = address
            for start, array in list(self.allocations.items()):
                if start <= address < start + array.nbytes:
                    begin, end = start, start + array.nbytes
            place = bisect.bisect_right(self.walls, address)
            if place and self.walls[place - 1] == address:
                begin, end = address, min([end, *self.walls[place : place + 1]])
            self._spans[address] = begin, end
        return self._spans[address]

    def touch(self, address, span, writing):
        if not span[0] <= address < span[1]:
            raise KernelFault("access outside a live device array")
        block, lane = self.block, self.lane
        writer, released = self.writers.get(address, (block, 0))
        if writer is not block and released > block.fenced_at:
            raise KernelFault("race between blocks")
        if block.written.get(address, lane) != lane:
            raise KernelFault("race between lanes: use after another lane's store")
        if writing:
            if block.read.get(address, lane) != lane:
                raise KernelFault("race between lanes: store after another lane's load")
            block.written[address] = lane
            if writer is not block or released != np.inf:
                self.writers[address] = block, np.inf
                block.unfenced.append(address)
        elif block.read.setdefault(address, lane) != lane:
            block.read[address] = -1

    def read(self, address, span, kind):
        self.touch(address, span, False)
        c_type, convert = _C_TYPES[kind]
        return convert(c_type.from_address(address).value)

    def write(self, address, span, kind, value):
        self.touch(address, span, True)
        _C_TYPES[kind][0].from_address(address).value = value

    # What follows stands in for kernels/pointers.py.

    def from_address(self, struct):
        return lambda address: Record(self, int(address), self.span(int(address)), struct)

    def at(self, pointer, offset):
        return Pointer(
            self, pointer.address + int(offset) * pointer.size, pointer.span, pointer.kind
        )

    def item(self, pointer, index):
        return Record(self, pointer.address + int(index) * pointer.size, pointer.span, pointer.kind)

    def as_float32(self, pointer):
        return Pointer(self, pointer.address, pointer.span, np.float32)

    def start_of(self, array):
        return array

    def keep_nearer_zero(self, pointer, value):
        bits = int(np.float32(value).view(np.int32))
        self.exchange(pointer, min(self.exchange(pointer, 0), bits))

    def as_element(self, pointer, value):
        return _C_TYPES[pointer.kind][1](value)

    def exchange(self, pointer, value):
        if not pointer.span[0] <= pointer.address < pointer.span[1]:
            raise KernelFault("atomic outside a live device array")
        cell = ctypes.c_int32.from_address(pointer.address)
        former, cell.value = cell.value, int(value)
        return former

    def fetch_add(self, pointer, amount):
        former = self.exchange(pointer, 0)
        self.exchange(pointer, former + amount)
        return former


class Pointer:
    __slots__ = ("address", "kind", "memory", "size", "span")

    def __init__(self, memory, address, span, kind):
        self.memory, self.address, self.span, self.kind = memory, address, span, kind
        self.size = dtype_of(kind).itemsize

    def __getitem__(self, index):
        return self.memory.read(self.address + int(index) * self.size, self.span, self.kind)

    def __setitem__(self, index, value):
        self.memory.write(self.address + int(index) * self.size, self.span, self.kind, value)


@cache
def fields(struct):
    """Return (offset, annotation, what it points to) by name."""
    offsets = dtype_of(struct).fields
    return {name: (offsets[name][1], a, pointee(a)) for name, a in struct.__annotations__.items()}


class Record:
    __slots__ = ("_place",)

    def __init__(self, memory, address, span, struct):
        object.__setattr__(self, "_place", (memory, address, span, fields(struct)))

    def __getattr__(self, name):
        memory, address, span, layout = self._place
        offset, annotation, target = layout[name]
        if target:
            value = memory.read(address + offset, span, int)
            return Pointer(memory, value, memory.span(value), target)
        if issubclass(annotation, Struct):
            return Record(memory, address + offset, span, annotation)
        return memory.read(address + offset, span, annotation)

    def __setattr__(self, name, value):
        memory, address, span, layout = self._place
        offset, annotation, target = layout[name]
        memory.write(
            address + offset, span, *((int, value.address) if target else (annotation, value))
        )


def array_starts(struct, address):
    """Yield the values of a structure's pointers to arrays, nested ones included."""
    for offset, annotation, target in fields(struct).values():
        if target and not issubclass(target, Struct):
            yield ctypes.c_int64.from_address(address + offset).value
        elif not target and issubclass(annotation, Struct):
            yield from array_starts(annotation, address + offset)
