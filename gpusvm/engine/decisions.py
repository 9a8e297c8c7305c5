"""Classifies rows with solved machines."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Device
from gpusvm.kernels import jobs
from gpusvm.kernels.structs import dtype_of

from .spaces import carve, pad

ROWS_PER_BALLOT = 512  # enough to make listing the support vectors a small part of a task


def decide(
    device: Device,
    kernels: NDArray[Any],
    kernel_index: NDArray[Any],
    machines: NDArray[Any],
    n_classes: int,
    n_rows: int,
    columns: NDArray[np.int32],
    bounds: Sequence[int] | NDArray[Any],
    keep_values: bool = False,
) -> NDArray[Any]:
    """Classify each fold's columns, ``columns[bounds[f]:bounds[f + 1]]``, with that fold's models.

    ``machines`` is (n_groups, n_folds, n_models, n_pairs), and ``kernel_index`` is its first two
    axes. Returns labels, (n_groups, n_models, n_columns), or with ``keep_values`` the decision
    values, (n_groups, n_models, n_pairs, n_columns).
    """
    n_groups, n_folds, n_models, n_pairs = machines.shape
    n_columns = len(columns)
    fold, first, size = np.array(
        [
            (fold, first, min(ROWS_PER_BALLOT, end - first))
            for fold, (begin, end) in enumerate(pairwise(bounds))
            for first in range(begin, end, ROWS_PER_BALLOT)
        ]
    ).T
    group = np.arange(n_groups)[:, None]
    labels = device.empty((n_groups, n_models, n_columns), np.int32)
    values = device.empty((n_groups, n_models, n_pairs, n_columns if keep_values else 0), float)
    machine_records, column_list = device.put_records(machines), device.put(columns)

    ballots = np.zeros((n_groups, len(fold)), dtype_of(jobs.Ballot))
    ballots["kernel"], ballots["n_rows"] = kernel_index[:, fold], n_rows
    ballots["columns"], ballots["n_columns"] = device.address(column_list) + 4 * first, size
    fold_bytes = n_models * n_pairs * machines.itemsize
    ballots["machines"] = device.address(machine_records) + fold_bytes * (group * n_folds + fold)
    ballots["n_models"], ballots["n_classes"], ballots["stride"] = n_models, n_classes, n_columns
    ballots["labels"] = device.address(labels) + 4 * (group * n_models * n_columns + first)
    ballots["keep_values"] = keep_values
    ballots["values"] = device.address(values) + 8 * (
        group * n_models * n_pairs * n_columns + first
    )

    sizes = {
        "": pad(n_rows) + jobs.PAD,
        "columns": jobs.PAD,
        "columns.panels": jobs.PAD * int(kernels["n_features"].max()),
        "tile": jobs.PAD * n_rows,
        "losses": jobs.PAD * n_classes,
        "finished": pad(n_classes),
    }
    kernel_records, ballot_records = device.put_records(kernels), device.put_records(ballots)
    device.run(
        jobs.DecideJob,
        ballots.size,
        carve(device, jobs.DecideSpace, ballots.size, sizes),
        kernels=device.address(kernel_records),
        ballots=device.address(ballot_records),
    )
    return device.get(values if keep_values else labels)
