"""Kernel values. Every one comes from a float64 inner product, summed in feature order.

So a value does not depend on the tile that it was computed in, or on whether it was cached.
"""

from typing import Any

from .jobs import LINEAR, POLY, RBF, Columns, GramJob, Kernel
from .loops import padded
from .structs import I32, Lanes, Ptr
from .team import (
    WIDTH,
    at,
    claim,
    exp,
    fma,
    gather,
    inline,
    item,
    load,
    magnitude,
    positions,
    routine,
    smaller,
    spread,
    stopped,
    store,
    store_before,
    sync,
    where,
    widen,
)

PANEL_VALUES = 4096  # features of the columns in use at once: 32 KB, to stay in the L1 cache


@routine
def of_product(kernel: Kernel, product: Lanes) -> Lanes:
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
    decay = exp(magnitude(x) * -2.0)
    return where(x < 0.0, decay - 1.0, 1.0 - decay) / (1.0 + decay)


@inline
def of_distance(product: Lanes, norms: Lanes, gamma: float, noise: float) -> Lanes:
    """Apply the RBF kernel. Equal rows give exactly one."""
    distance = fma(product, -2.0, norms)
    return exp(where(distance > norms * noise, distance * -gamma, 0.0))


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


@routine
def compute_rows(
    kernel: Kernel, rows: I32, n_rows: int, columns: Columns, n_columns: int,
    out: Ptr[Any], places: I32, stride: int,
) -> None:  # fmt: skip
    """Set ``out[places[r], :n_columns]`` to the kernel between ``rows[r]`` and the columns."""
    d, gamma, noise, is_rbf = kernel.n_features, kernel.gamma, kernel.noise, kernel.kind == RBF
    panels, norms, row_norms, tabled = columns.panels, columns.norms, kernel.row_norms, kernel.stride
    span = n_columns if tabled else padded(PANEL_VALUES // (d + 1) + 1)
    n_tiled = 0 if tabled else n_rows - n_rows % 4
    for begin in range(0, n_columns, span):
        end = min(begin + span, n_columns)
        for r in range(0, n_tiled, 4):  # four rows share each load of a panel
            x0, x1 = at(kernel.rows, rows[r] * d), at(kernel.rows, rows[r + 1] * d)
            x2, x3 = at(kernel.rows, rows[r + 2] * d), at(kernel.rows, rows[r + 3] * d)
            for t in range(begin, end, WIDTH):
                panel = at(panels, t * d)
                p0 = p1 = p2 = p3 = spread(0.0)
                for k in range(d):
                    z = load(panel, k * WIDTH)
                    p0, p1 = fma(z, x0[k], p0), fma(z, x1[k], p1)
                    p2, p3 = fma(z, x2[k], p2), fma(z, x3[k], p3)
                for i in range(r, r + 4):
                    if is_rbf:
                        value = of_distance(p0, load(norms, t) + row_norms[rows[i]], gamma, noise)
                    else:
                        value = of_product(kernel, p0)
                    store_before(at(out, places[i] * stride), t, value, end)
                    p0, p1, p2 = p1, p2, p3
        for r in range(n_tiled, n_rows):
            row, target = rows[r], at(out, places[r] * stride)
            for t in range(begin, end, WIDTH):
                if tabled:
                    product = gather(at(kernel.products, row * tabled), load(columns.index, t))
                else:
                    x, panel, product = at(kernel.rows, row * d), at(panels, t * d), spread(0.0)
                    for k in range(d):
                        product = fma(load(panel, k * WIDTH), x[k], product)
                if is_rbf:
                    value = of_distance(product, load(norms, t) + row_norms[row], gamma, noise)
                else:
                    value = of_product(kernel, product)
                store_before(target, t, value, end)


@routine
def run_gram(job: GramJob, team: int) -> None:
    """Compute tiles of a Gram matrix until none is left."""
    space, kernel, stride = item(job.spaces, team), item(job.kernel, 0), job.n_columns
    tiles_across = (stride + job.tile_columns - 1) // job.tile_columns
    while True:
        task = claim(job.queue.next)
        if task >= job.queue.n_tasks or stopped(job.queue.stop):
            return
        top, left = task // tiles_across * job.tile_rows, task % tiles_across * job.tile_columns
        height, width = min(job.tile_rows, job.n_rows - top), min(job.tile_columns, stride - left)
        sync()
        for t in range(0, height, WIDTH):
            store(space.rows, t, positions(top + t))
        for t in range(0, width, WIDTH):
            store(space.columns.index, t, smaller(positions(left + t), stride - 1))
        sync()
        rows, columns = space.rows, space.columns
        pack(kernel, columns, padded(width))
        if job.single:
            compute_rows(kernel, rows, height, columns, width, at(job.out32, left), rows, stride)
        else:
            compute_rows(kernel, rows, height, columns, width, at(job.out64, left), rows, stride)
