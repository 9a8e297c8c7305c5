"""Runs a kernel's own Python one lane at a time, in place of ``numba.cuda``.

A block's lanes switch at each warp operation or barrier, and must all meet at the same one. As on
a card, a shuffle does not order memory: only a barrier does, and between blocks only a fence on
both sides. Blocks take turns, so they compete for the work queue. Where a block holds several
teams, each runs as a block of its own, and they meet and fence at the block's barriers.
"""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
from gpusvm.kernels.jobs import WARP
from gpusvm.kernels.structs import dtype_of
from greenlet import getcurrent, greenlet

from gpusvm.kernels import cuda

from .memory import KernelFault, Memory, Pointer, array_starts, fields
from .ptx import Lane

BARRIER, ALL_TEAMS = object(), object()


_sites = {}  # by the id of some code, which is slow to hash


def call_site(frame):
    """Return a frame's place in the source. Python may compile one call several times."""
    if (key := id(code := frame.f_code)) not in _sites:
        _sites[key] = code, list(code.co_positions())
    return key, _sites[key][1][frame.f_lasti // 2]


class Block:
    def __init__(self, index, width, kernel, address, memory, together=(), dynamic=None):
        self.index, self.values, self.fenced_at = index, None, 0
        self.lanes = [greenlet(lambda _: kernel(address)) for _ in range(width)]
        self.read, self.written = {}, {}  # by address: the lane, since the last barrier
        self.unfenced = []  # the addresses stored since the last fence
        self.shared = memory.allocate((16, WARP), np.float64)
        memory.adopt(self.shared)
        self.together, self.dynamic = together, dynamic  # the teams that share this memory
        self.place, self.n_barriers, self.has_ended = len(together), 0, False


class Card:
    def __init__(self):
        self.memory = Memory()
        self.threadIdx, self.blockIdx = SimpleNamespace(x=0, y=0), SimpleNamespace(x=0)
        self.blockDim = SimpleNamespace(y=1)
        self.shared = SimpleNamespace(array=self._shared_array)
        self.libdevice = SimpleNamespace(fast_fdividef=np.divide)
        self.launches, self._packages = [], {}

    def kernels(self, width=WARP):
        """Return the kernels' package for teams of this width."""
        if width not in self._packages:
            self._packages[width] = cuda.rebuild(self, self.memory, width)
        return self._packages[width]

    def jit(self, **_):
        return lambda function: function

    def _shared_array(self, size, dtype):
        cells = self.memory.block.shared[0] if size else self.memory.block.dynamic
        assert (size or cells.size, dtype) == (cells.size, cells.dtype)
        start = cells.ctypes.data
        return Pointer(self.memory, start, (start, start + cells.nbytes), dtype)

    def _meet(self, mask, value, follows=False):
        """Return the values that the lanes of this warp brought.

        A meeting that ``follows`` the last within one reduction needs no check of its place.
        """
        assert mask == cuda.ALL_LANES
        frame, site, first = sys._getframe(2), [], self.threadIdx.x // WARP * WARP
        while frame and not follows:
            site.append(call_site(frame))
            frame = frame.f_back
        return getcurrent().parent.switch((site, value))[first : first + WARP]

    def shfl_xor_sync(self, mask, value, distance):
        return self._meet(mask, value, distance > 1)[self.threadIdx.x % WARP ^ distance]

    def shfl_sync(self, mask, value, lane):
        return self._meet(mask, value)[lane]

    def ballot_sync(self, mask, flag):
        return sum(1 << lane for lane, value in enumerate(self._meet(mask, flag)) if value)

    def syncwarp(self, mask):
        assert len(self.memory.block.lanes) == WARP, "this orders only one warp of the block"
        self._meet(mask, BARRIER)

    def syncthreads(self):
        self._meet(cuda.ALL_LANES, ALL_TEAMS if self.blockDim.y > 1 else BARRIER)

    def syncthreads_or(self, flag):
        self._meet(cuda.ALL_LANES, bool(flag))
        found = any(self.memory.block.values)
        self.syncthreads()
        return int(found)

    def threadfence(self):
        if self.threadIdx.x == 0:
            self.memory.fence()

    def nanosleep(self, _):
        pass

    def popc(self, bits):
        return bits.bit_count()

    def launch(self, job, n_blocks, shape, address, shared_bytes=0, ptx=None):
        """Run a job from the kernels' Python, or from some PTX."""
        width = shape[0]
        self.launches.append((job.__name__, n_blocks, width))
        self.memory.begin_launch()

        def field(name):
            return ctypes.c_int64.from_address(address + fields(job)[name][0]).value

        if "spaces" in fields(job) and not shared_bytes:
            space = fields(job)["spaces"][2]
            n_spaces = field("n_spaces") if "n_spaces" in fields(job) else n_blocks
            places = (field("spaces") + dtype_of(space).itemsize * np.arange(n_spaces)).tolist()
            self.memory.walls = sorted(s for place in places for s in array_starts(space, place))

        def interpret(address):
            Lane(self, ptx).call(job.__name__, [address])

        kernel = interpret if ptx else cuda.entry(self.kernels(width), self, self.memory, job)
        self.run(kernel, n_blocks, width, address, shape[1], shared_bytes)

    def run(self, kernel, n_blocks, width, address, n_teams=1, shared_bytes=0):
        blocks, self.blockDim.y = [], n_teams
        for index in range(n_blocks):
            together, dynamic = [], np.full(-(-shared_bytes // 8), np.nan)
            dynamic.view(np.uint8).fill(0xFF)
            self.memory.adopt(dynamic)
            for _ in range(n_teams):
                together.append(
                    Block(index, width, kernel, address, self.memory, together, dynamic)
                )
            blocks += together
        everyone = list(blocks)  # keeps their shared memory from being given out again
        with np.errstate(all="ignore"):
            while blocks := [block for block in blocks if self._advance(block)]:
                pass
        everyone.clear()

    def _advance(self, block):
        """Run every lane up to the next meeting. Returns whether the block goes on."""
        self.memory.block, self.blockIdx.x, self.threadIdx.y = block, block.index, block.place
        if block.values and block.values[0] is ALL_TEAMS:
            behind = [team for team in block.together if team.n_barriers < block.n_barriers]
            if any(team.has_ended for team in behind):
                raise KernelFault("a barrier that some warps never reach")
            if behind:
                return True
            self.memory.fence()
        met = []
        for lane, thread in enumerate(block.lanes):
            self.memory.lane = self.threadIdx.x = lane
            met.append(thread.switch(block.values))
        if any((one and one[0]) != (met[0] and met[0][0]) for one in met):
            raise KernelFault("divergent warp operation")
        if met[0] is None:
            block.has_ended = True
            return False
        block.values = [value for _, value in met]
        if block.values[0] is ALL_TEAMS:
            block.n_barriers += 1
            self.memory.fence()
        if block.values[0] is BARRIER or block.values[0] is ALL_TEAMS:
            block.read, block.written = {}, {}
        return True
