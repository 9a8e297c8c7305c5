"""Sums up each model's predictions in each fold, so that only a few numbers leave the device.

A model's sums are the worst status among its machines, and then, for classes, the weight of the
rows rightly given to each class and of all the rows given to each. For a regression they are the
weighted sums of the squared and of the absolute errors.
"""

from .jobs import TallyJob
from .structs import F64, I32, Lanes
from .team import (
    WIDTH,
    at,
    fma,
    gather,
    inline,
    item,
    leader,
    magnitude,
    positions,
    routine,
    smaller,
    spread,
    team_sum,
    where,
)


@inline
def _columns(job: TallyJob, t: int, end: int) -> tuple[Lanes, Lanes]:
    """Return some columns and their weights, which are zero past the end."""
    index = smaller(positions(t), end - 1)
    return index, where(positions(t) < end, gather(job.weights, index), 0.0)


@inline
def _put_sums(sums: F64, place: int, apart: int, first: Lanes, second: Lanes) -> None:
    totals = team_sum(first), team_sum(second)
    if leader():
        sums[place], sums[place + apart] = totals


@routine
def _count_classes(job: TallyJob, labels: I32, begin: int, end: int, sums: F64) -> None:
    for label in range(job.n_classes):
        right = given = spread(0.0)
        for t in range(begin, end, WIDTH):
            index, weight = _columns(job, t, end)
            weight = where(gather(labels, index) == label, weight, 0.0)
            right = right + where(gather(job.truth, index) == float(label), weight, 0.0)
            given = given + weight
        _put_sums(sums, label, job.n_classes, right, given)


@routine
def _sum_errors(job: TallyJob, values: F64, begin: int, end: int, sums: F64) -> None:
    squares = sizes = spread(0.0)
    for t in range(begin, end, WIDTH):
        index, weight = _columns(job, t, end)
        error = magnitude(gather(values, index) - gather(job.truth, index))
        squares, sizes = fma(weight * error, error, squares), fma(weight, error, sizes)
    _put_sums(sums, 0, 1, squares, sizes)


@routine
def run_tally(job: TallyJob, team: int) -> None:
    n_folds, n_models, n_pairs = job.n_folds, job.n_models, job.n_pairs
    for task in range(team, job.n_tasks, job.n_teams):
        model, fold = task // n_folds, task % n_folds
        sums, first = at(job.sums, task * job.n_sums), model * job.bounds[n_folds]
        begin, end = job.bounds[fold], job.bounds[fold + 1]
        if job.n_classes:
            _count_classes(job, at(job.labels, first), begin, end, at(sums, 1))
        else:
            _sum_errors(job, at(job.values, first), begin, end, at(sums, 1))
        cell = (model // n_models * (n_folds + 1) + fold) * n_models + model % n_models
        worst = 0
        for pair in range(n_pairs):
            worst = max(worst, item(job.machines, cell * n_pairs + pair).status)
        if leader():
            sums[0] = worst
