"""Kernel values. Every one comes from a float64 inner product, summed in feature order.

So a value does not depend on the tile that it was computed in, or on whether it was cached.
"""

from typing import Any

from .jobs import HYBRID, LINEAR, POLY, RBF, Columns, GramJob, Kernel
from .loops import padded
from .signals import stopped
from .structs import I32, Lanes, Ptr
from .team import (
    WIDTH,
    at,
    claim,
    exp2,
    fma,
    gather,
    inline,
    item,
    load,
    look_up,
    magnitude,
    narrow,
    positions,
    routine,
    smaller,
    spread,
    store,
    store_before,
    sync,
    team_max,
    where,
    widen,
)

# What rows are for. Rounds get float64 with the values that a cache of float32 would hold. The
# general solver, which fills a cache, has no registers to spare for overlapping values.
EXACT, FOR_ROUNDS, FOR_CACHE = range(3)
LOG2_E = 1.4426950408889634
PANEL_VALUES = 4096  # features of the columns in use at once: 32 KB, to stay in the L1 cache


@routine
def _of_product(kernel: Kernel, product: Lanes) -> Lanes:
    """Apply one of the kernels that depend on the inner product alone."""
    if kernel.kind == LINEAR:
        return product
    x = fma(product, kernel.gamma, kernel.coef0)
    if kernel.kind == POLY:
        power, exponent = spread(1.0), kernel.degree
        while exponent > 0:
            if exponent & 1:
                power = power * x
            x, exponent = x * x, exponent >> 1
        return power
    decay = exp2(magnitude(x) * (-2.0 * LOG2_E))
    return where(x < 0.0, decay - 1.0, 1.0 - decay) / (1.0 + decay)


@inline
def _radial(product: Lanes, norms: Lanes, noise: float, gamma: float) -> Lanes:
    distance = fma(product, -2.0, norms)
    return exp2(where(distance > norms * noise, distance * (-LOG2_E * gamma), 0.0))


@inline
def kernel_value(kernel: Kernel, product: Lanes, norms: Lanes) -> Lanes:
    """Apply the kernel, given the sum of two squared lengths. Equal rows are at distance zero."""
    if kernel.kind != RBF and kernel.kind != HYBRID:
        return _of_product(kernel, product)
    value = _radial(product, norms, kernel.noise, kernel.gamma)
    if kernel.kind == RBF:
        return value
    x = fma(product, kernel.gamma, 1.0)
    return fma(value, kernel.coef0, x * x * (1.0 - kernel.coef0))


@inline
def _kept(value: Lanes, use: int) -> Lanes:
    return narrow(value) * spread(1.0) if use == FOR_ROUNDS else value


@routine
def pack(kernel: Kernel, columns: Columns, length: int) -> None:
    """Lay out the features of ``columns.index``, which is padded to ``length``."""
    d = kernel.n_features
    for t in range(0, length, WIDTH):
        index = load(columns.index, t)
        store(columns.norms, t, gather(kernel.column_norms, index))
        panel, first = at(columns.panels, t * d), widen(index) * d
        for k in range(d):
            store(panel, k * WIDTH, gather(at(kernel.columns, k), first))
    sync()


@routine
def _four_rows(
    kernel: Kernel,
    rows: I32,
    columns: Columns,
    begin: int,
    end: int,
    out: Ptr[Any],
    places: I32,
    stride: int,
    use: int,
) -> None:
    """Compute four rows at once, so that they share each load of the columns, and each wait."""
    d, panels, norms, row_norms = kernel.n_features, columns.panels, columns.norms, kernel.row_norms
    source, step = (kernel.rows, d) if d else (kernel.products, kernel.stride)
    x0, x1 = at(source, rows[0] * step), at(source, rows[1] * step)
    x2, x3 = at(source, rows[2] * step), at(source, rows[3] * step)
    is_radial = kernel.kind == RBF and use != FOR_CACHE
    n0, n1, n2, n3 = row_norms[rows[0]], row_norms[rows[1]], row_norms[rows[2]], row_norms[rows[3]]
    for t in range(begin, end, WIDTH):
        panel = at(panels, t * d)
        p0 = p1 = p2 = p3 = spread(0.0)
        if d == 0:
            index = columns.index
            p0, p1 = look_up(x0, index, t), look_up(x1, index, t)
            p2, p3 = look_up(x2, index, t), look_up(x3, index, t)
        for k in range(d):
            z = load(panel, k * WIDTH)
            p0, p1 = fma(z, x0[k], p0), fma(z, x1[k], p1)
            p2, p3 = fma(z, x2[k], p2), fma(z, x3[k], p3)
        if is_radial:  # the usual kernel, written out so that a card overlaps the four
            own, noise, gamma = load(norms, t), kernel.noise, kernel.gamma
            p0, p1 = _radial(p0, own + n0, noise, gamma), _radial(p1, own + n1, noise, gamma)
            p2, p3 = _radial(p2, own + n2, noise, gamma), _radial(p3, own + n3, noise, gamma)
        for r in range(4):
            value = (
                p0 if is_radial else kernel_value(kernel, p0, load(norms, t) + row_norms[rows[r]])
            )
            store_before(at(out, places[r] * stride), t, _kept(value, use), end)
            p0, p1, p2 = p1, p2, p3


@routine
def _sparse_product(kernel: Kernel, row: int, index: Lanes) -> Lanes:
    """Merge a sparse row with a sparse column in each lane. It rounds as SciPy's product does."""
    place, end = gather(kernel.column_starts, index), gather(kernel.column_starts, index + 1)
    k, total = kernel.row_starts[row], spread(0.0)
    while k < kernel.row_starts[row + 1]:
        feature, wanted = gather(kernel.column_features, place), kernel.row_features[k]
        behind = where((place < end) & (feature < wanted), 1, 0)
        if team_max(behind):
            place = place + behind
            continue
        term = gather(kernel.columns, place) * kernel.rows[k]
        total, k = total + where((place < end) & (feature == wanted), term, 0.0), k + 1
    return total


@routine
def _one_row(
    kernel: Kernel, row: int, columns: Columns, begin: int, end: int, out: Ptr[Any], use: int
) -> None:
    d, panels, norms, norm = kernel.n_features, columns.panels, columns.norms, kernel.row_norms[row]
    x, products = at(kernel.rows, row * d), at(kernel.products, row * kernel.stride)
    for t in range(begin, end, WIDTH):
        if kernel.is_sparse:
            product = _sparse_product(kernel, row, load(columns.index, t))
        else:
            product = look_up(products, columns.index, t) if d == 0 else spread(0.0)
        panel = at(panels, t * d)
        for k in range(d):
            product = fma(load(panel, k * WIDTH), x[k], product)
        value = kernel_value(kernel, product, load(norms, t) + norm)
        store_before(out, t, _kept(value, use), end)


@routine
def compute_rows(
    kernel: Kernel, rows: I32, n_rows: int, columns: Columns, first: int, last: int,
    out: Ptr[Any], places: I32, stride: int, use: int,
) -> None:  # fmt: skip
    """Set ``out[places[r], first:last]`` to the kernel between ``rows[r]`` and those columns."""
    d = kernel.n_features
    span = padded(max(PANEL_VALUES // d, 1)) if d else last
    n_tiled = 0 if kernel.is_sparse else n_rows - n_rows % 4
    for begin in range(first, last, span):
        end = min(begin + span, last)
        for r in range(0, n_tiled, 4):
            _four_rows(kernel, at(rows, r), columns, begin, end, out, at(places, r), stride, use)
        for r in range(n_tiled, n_rows):
            _one_row(kernel, rows[r], columns, begin, end, at(out, places[r] * stride), use)


@routine
def run_gram(job: GramJob, team: int) -> None:
    """Compute tiles of a Gram matrix until none is left."""
    space, kernel, stride = item(job.spaces, team), item(job.kernel, 0), job.n_columns
    tiles_across = (stride + job.tile_columns - 1) // job.tile_columns
    while True:
        task = claim(job.queue.next, 1)
        if task >= job.queue.n_tasks or stopped(job.queue.stop):
            return
        top, left = task // tiles_across * job.tile_rows, task % tiles_across * job.tile_columns
        height, width = min(job.tile_rows, job.n_rows - top), min(job.tile_columns, stride - left)
        if job.upper_only and left + width <= top:
            continue
        sync()
        for t in range(0, height, WIDTH):
            store(space.rows, t, positions(top + t))
        for t in range(0, width, WIDTH):
            store(space.columns.index, t, smaller(positions(left + t), stride - 1))
        sync()
        rows, columns = space.rows, space.columns
        pack(kernel, columns, padded(width))
        if job.single:
            out32 = at(job.out32, left)
            compute_rows(kernel, rows, height, columns, 0, width, out32, rows, stride, EXACT)
        else:
            out64 = at(job.out64, left)
            compute_rows(kernel, rows, height, columns, 0, width, out64, rows, stride, EXACT)
