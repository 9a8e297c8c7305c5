"""Keeps the float64 gradient up to date, which is most of a large problem's arithmetic.

The rows of the variables that moved are added a round at a time, in slices of columns. Idle teams
take slices from a busy one, so that a single problem uses the whole device. Each column sums its
rows in the same order, whoever does it.
"""

from .jobs import ROUND, Programme
from .loops import add_rows
from .rows import cached_row, fill_rows, reserve
from .team import (
    WIDTH,
    acquire,
    at,
    claim,
    collect,
    inline,
    leader,
    load,
    pause,
    positions,
    post,
    publish,
    read,
    routine,
    store,
    sync,
)

BUSY, TICKETS, DONE = range(3)  # the places on a programme's board


@routine
def _add_slice(programme: Programme, begin: int) -> None:
    end = min(begin + programme.slice_width, programme.length)
    fill_rows(programme, begin, end)
    moved, change, last = programme.listed, programme.settled, programme.round_end - 1
    for k in range(programme.round_begin, last + 1, 4):
        a, b = moved[k], moved[min(k + 1, last)]
        c, d = moved[min(k + 2, last)], moved[min(k + 3, last)]
        add_rows(
            programme.gradient, begin, end,
            cached_row(programme, a), cached_row(programme, b),
            cached_row(programme, c), cached_row(programme, d),
            change[a], change[b] if b != a else 0.0,
            change[c] if c != b else 0.0, change[d] if d != c else 0.0,
        )  # fmt: skip


@routine
def _take_slices(programme: Programme) -> None:
    """Add slices until none is on offer. A round cannot end while a ticket is held."""
    tickets = at(programme.board, TICKETS)
    while read(tickets) > 0:
        ticket = claim(tickets, -1)
        if ticket > 0:
            acquire()
            _add_slice(programme, (ticket - 1) * programme.slice_width)
            publish(at(programme.board, DONE))


@routine
def settle(programme: Programme) -> None:
    """Bring the gradient up to date with β."""
    beta, settled, moved = programme.beta, programme.settled, programme.listed
    length, width, count = programme.length, programme.slice_width, 0
    sync()
    for t in range(0, length, WIDTH):
        count = collect(moved, count, positions(t), load(beta, t) != load(settled, t))
        store(settled, t, load(settled, t) - load(beta, t))
    size = ROUND if programme.n_slots == programme.n else min(ROUND, programme.n_slots // 2)
    for first in range(0, count, size):
        last = min(first + size, count)
        reserve(programme, at(moved, first), last - first)
        if leader():
            programme.round_begin, programme.round_end = first, last
        sync()
        if programme.takes_help and length > width:
            n_slices, done = (length + width - 1) // width, at(programme.board, DONE)
            post(done, 0)
            post(at(programme.board, TICKETS), n_slices)
            _take_slices(programme)
            while read(done) < n_slices:
                pause()
            acquire()
        else:
            for begin in range(0, length, width):
                _add_slice(programme, begin)
    sync()
    for t in range(0, length, WIDTH):
        store(settled, t, load(beta, t))
    sync()


@inline
def set_busy(programme: Programme, busy: int) -> None:
    """Tell idle teams whether to stand by."""
    post(at(programme.board, BUSY), busy)


@routine
def assist(programme: Programme) -> None:
    """Take slices from another team until it has finished."""
    busy = at(programme.board, BUSY)
    while read(busy):
        _take_slices(programme)
        pause()
