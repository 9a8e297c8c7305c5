"""Runs a kernel's own Python one lane at a time, in place of ``numba.cuda``.

Lanes switch at each warp operation and must all meet at the same one. As on a card, a shuffle does
not order memory: only ``syncwarp`` does. Warps take turns, so they compete for the work queue.
"""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
from gpusvm.kernels.jobs import WARP
from gpusvm.kernels.structs import dtype_of
from gpusvm.kernels.warp import ALL_LANES, warp_entries
from greenlet import getcurrent, greenlet

from .memory import KernelFault, Memory, array_starts, fields

BARRIER = object()


class Warp:
    def __init__(self, index, kernel, address):
        self.index, self.values = index, None
        self.lanes = [greenlet(lambda _: kernel(address)) for _ in range(WARP)]
        self.read, self.written = {}, {}  # by address: the lane, since the last syncwarp


class Card:
    def __init__(self):
        self.memory = Memory()
        self.threadIdx, self.blockIdx = SimpleNamespace(x=0), SimpleNamespace(x=0)
        self.entries = warp_entries(self, self.memory)
        self.launches = []

    def module(self, name):
        """Return the warp's copy of one of the kernels' modules."""
        return sys.modules[f"gpusvm.kernels.warp_{id(self)}.{name}"]

    def jit(self, **_):
        return lambda function: function

    def _meet(self, mask, value):
        assert mask == ALL_LANES
        frame, site = sys._getframe(2), []
        while frame:
            site.append(frame.f_lasti)
            frame = frame.f_back
        return getcurrent().parent.switch((site, value))

    def shfl_xor_sync(self, mask, value, distance):
        return self._meet(mask, value)[self.threadIdx.x ^ distance]

    def ballot_sync(self, mask, flag):
        return sum(1 << lane for lane, value in enumerate(self._meet(mask, flag)) if value)

    def syncwarp(self, mask):
        self._meet(mask, BARRIER)

    def threadfence(self):
        """What this warp has stored may now be read by others."""
        warp, writers = self.memory.warp, self.memory.writers
        if self.threadIdx.x == 0:
            self.memory.writers = {address: w for address, w in writers.items() if w is not warp}

    def popc(self, bits):
        return bits.bit_count()

    def launch(self, job, n_warps, address):
        self.launches.append((job.__name__, n_warps))
        self.memory.begin_launch()
        offset, _, space = fields(job)["spaces"]
        spaces, size = ctypes.c_int64.from_address(address + offset).value, dtype_of(space).itemsize
        self.memory.fences = sorted(
            s for w in range(n_warps) for s in array_starts(space, spaces + w * size)
        )
        self.run(self.entries[job], n_warps, address)

    def run(self, kernel, n_warps, address):
        warps = [Warp(index, kernel, address) for index in range(n_warps)]
        with np.errstate(all="ignore"):
            while warps := [warp for warp in warps if self._advance(warp)]:
                pass

    def _advance(self, warp):
        """Run every lane up to the next warp operation. Returns whether the warp goes on."""
        self.memory.warp, self.blockIdx.x, met = warp, warp.index, []
        for lane, thread in enumerate(warp.lanes):
            self.memory.lane = self.threadIdx.x = lane
            met.append(thread.switch(warp.values))
        if any((one and one[0]) != (met[0] and met[0][0]) for one in met):
            raise KernelFault("divergent warp operation")
        if met[0] is None:
            return False
        warp.values = [value for _, value in met]
        if warp.values[0] is BARRIER:
            warp.read, warp.written = {}, {}
        return True
