"""Solves candidates x folds x class pairs together.

Candidates that differ only in C form a *ladder*. One ladder and one class pair make a *chain*,
which a team solves in order over all folds and rungs, sharing kernel rows and warm starts.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Device
from gpusvm.kernels import jobs
from gpusvm.kernels.structs import dtype_of

from .decisions import decide
from .folds import ClassPairs, Folds
from .operands import KernelFunction, Operands
from .plan import make_plan
from .spaces import solve_spaces

LARGEST_C = 1e30  # stands for infinity
# The all-rows problem is extra work, which pays only if the folds are close to it.
LEAST_SHARE_FOR_ALL_ROWS = 0.75
MOST_HELPERS = 7  # for one chain; more would mostly wait for its anchors
BYTES_PER_COEFFICIENT = 12  # a row number and a β
SOLUTION_SHARE = 0.2  # of the budget
MOST_SOLUTION_BYTES = 2**27  # keeps batches short enough to report progress


def step_limit(n: Any) -> Any:
    """The bound on one problem's steps when ``max_iter`` sets none, as in LIBSVM."""
    return np.maximum(10_000_000, 100 * n)


@dataclass
class Ladder:
    """Candidates that differ only in C."""

    kernels: Sequence[tuple[Operands, KernelFunction]]  # one for all folds, or one for each
    class_weights: NDArray[np.float64]  # (1 or n_folds, n_classes)
    Cs: Sequence[float]  # rising
    tol: float
    max_iter: int

    @property
    def plain(self) -> bool:
        """Whether the answer depends on the solver's path, which must then be LIBSVM's."""
        return self.max_iter >= 0 or self.kernels[0][1].kind == "sigmoid"


class Solution(NamedTuple):
    """The machine of each class pair. A positive decision votes for the pair's first class."""

    rows: NDArray[np.int32]  # the support vectors of one pair after another
    coef: NDArray[np.float64]
    counts: NDArray[np.int64]  # this and the rest have an entry for each pair
    intercept: NDArray[np.float64]
    status: NDArray[np.int64]
    gap: NDArray[np.float64]
    steps: NDArray[np.int64]


class Batch:
    """Solves some ladders of one shape. Their solutions last until the device's next batch."""

    def __init__(
        self, device: Device, pairs: ClassPairs, folds: Folds, ladders: Sequence[Ladder]
    ) -> None:
        self.device, self.pairs, self.folds, self.ladders = device, pairs, folds, ladders
        self._kernels = np.array([o.kernel(f) for ladder in ladders for o, f in ladder.kernels])
        n_kernels = len(ladders[0].kernels)
        by_fold = np.arange(folds.n_folds) % n_kernels
        self._kernel_index = n_kernels * np.arange(len(ladders))[:, None] + by_fold
        from_all_rows = (
            n_kernels == 1
            and not ladders[0].plain
            and folds.n_folds > 1
            and folds.training_share >= LEAST_SHARE_FOR_ALL_ROWS
        )
        self._plan = make_plan(folds.n_folds, len(ladders[0].Cs), from_all_rows)
        self._problems = self._solve(self._describe(from_all_rows))
        self.status = self._by_fold("status")

    def _by_fold(self, field: str) -> NDArray[Any]:
        """Return a field of the folds' problems, (n_ladders, n_folds, n_rungs, n_pairs)."""
        return np.moveaxis(self._problems[field][:, :, self._plan.place], 1, -1)

    def _describe(self, from_all_rows: bool) -> NDArray[Any]:
        """Return the problems, (n_ladders, n_pairs, n_problems), without room for their results."""
        plan, pairs, folds, ladders = self._plan, self.pairs, self.folds, self.ladders
        Cs = np.minimum([ladder.Cs for ladder in ladders], LARGEST_C)
        weights = np.stack([ladder.class_weights for ladder in ladders]).transpose(0, 2, 1)
        same_weights = weights.shape[2] == 1
        class_Cs = weights[:, :, plan.fold % weights.shape[2]] * Cs[:, None, plan.rung]
        max_iter = np.array([ladder.max_iter for ladder in ladders])[:, None, None]

        problems = np.zeros((len(ladders), len(pairs.sets), len(plan.fold)), dtype_of(jobs.Problem))
        problems["kernel"] = self._kernel_index[:, None, plan.fold]
        problems["weights"] = folds.weight_addresses[plan.fold]
        problems["c_positive"] = class_Cs[:, pairs.first_class]
        problems["c_negative"] = class_Cs[:, pairs.second_class]
        problems["tol"] = np.array([ladder.tol for ladder in ladders])[:, None, None]
        problems["max_steps"] = np.where(
            max_iter >= 0, max_iter, step_limit(pairs.variables.n)[:, None]
        )
        if ladders[0].plain:
            problems["plain"], problems["parent"], problems["smaller_c"] = True, -1, -1
            return problems
        problems["parent"], problems["is_anchor"] = plan.parent, plan.is_anchor
        problems["growth"] = (Cs[:, plan.rung] / Cs[:, plan.rung[np.maximum(plan.parent, 0)]])[
            :, None
        ]
        problems["smaller_c"] = plan.smaller_c
        if from_all_rows and same_weights and folds.only_hold_out:
            problems["n_folds"] = plan.is_anchor * folds.n_folds
        return problems

    def _solve(self, problems: NDArray[Any]) -> NDArray[Any]:
        device, variables, plan = self.device, self.pairs.variables, self._plan
        n_ladders, n_pairs, n_problems = problems.shape
        ladder_size = int(variables.length.sum()) * n_problems
        offsets = (
            ladder_size * np.arange(n_ladders)[:, None, None]
            + n_problems * variables.first[:, None]
            + variables.length[:, None] * np.arange(n_problems)
        )
        self._support = device.scratch("support", 4 * n_ladders * ladder_size)
        self._coef = device.scratch("coef", 8 * n_ladders * ladder_size)
        problems["support"] = device.address(self._support) + 4 * offsets
        problems["coef"] = device.address(self._coef) + 8 * offsets

        # A team that finds the queue empty joins a chain that is under way, if that is large
        # enough to repay a second cache of rows and has no tableau for its folds to share.
        is_shared = variables.n > jobs.MAX_SHARED_ROWS
        is_shared &= n_problems > plan.run_length and device.n_teams > 1
        state_sizes = np.outer(2 * variables.length * is_shared, plan.is_anchor)
        state_offsets = np.cumsum(state_sizes).reshape(state_sizes.shape) - state_sizes
        states = device.scratch("states", 8 * n_ladders * int(state_sizes.sum()))
        ladder_offsets = state_sizes.sum() * np.arange(n_ladders)[:, None, None]
        problems["state"] = device.address(states) + 8 * (ladder_offsets + state_offsets)
        problem_records = device.put_records(problems)
        progress = device.put(np.zeros((n_ladders * n_pairs, 1 + n_problems), np.int32))

        chains = np.zeros((n_ladders, n_pairs), dtype_of(jobs.Chain))
        chains["n"], chains["n_positive"] = variables.n, variables.n_positive
        chains["rows"], chains["linear"] = variables.row_addresses, variables.linear_addresses
        chains["n_problems"], chains["run_length"], chains["is_shared"] = (
            n_problems,
            plan.run_length,
            is_shared,
        )
        chains = chains.ravel()
        chain_bytes = n_problems * problems.itemsize
        chains["problems"] = device.address(problem_records) + chain_bytes * np.arange(chains.size)
        chains["progress"] = device.address(progress) + 4 * (1 + n_problems) * np.arange(
            chains.size
        )
        # Longest first, so that no team is left working alone. A larger γ frees more variables.
        gammas = np.repeat(self._kernels["gamma"][self._kernel_index[:, 0]], n_pairs)
        chains = chains[np.lexsort((-gammas, -chains["n"]))]
        n_helpers = min(device.n_teams - 1, self.folds.n_folds - 1, MOST_HELPERS)
        chains = np.concatenate([chains, *[chains[chains["is_shared"] != 0]] * n_helpers])
        chain_records = device.put_records(chains)

        kernel_records = device.put_records(self._kernels)
        n_features = int(self._kernels["n_features"].max())
        device.run(
            jobs.SolveJob,
            chains.size,
            solve_spaces(device, chains.size, int(variables.n.max()), n_features),
            kernels=device.address(kernel_records),
            chains=device.address(chain_records),
        )
        return device.get(problem_records).view(problems.dtype).reshape(problems.shape)

    @cached_property
    def _on_host(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return self.device.get(self._support), self.device.get(self._coef)

    def solution(self, ladder: int, fold: int, rung: int) -> Solution:
        """Copy out the machines of one candidate in one fold."""
        problems = self._problems[ladder, :, self._plan.place[fold, rung]]
        counts = problems["n_support"].copy()
        first = (problems["coef"] - self.device.address(self._coef)) // 8
        index = np.repeat(first - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        support, coef = self._on_host
        return Solution(
            support.view(np.int32)[index],
            coef.view(float)[index],
            counts,
            *(problems[field].copy() for field in ("intercept", "status", "gap", "steps")),
        )

    def predict(self) -> NDArray[np.int32]:
        """Return the labels of the folds' test rows, (n_ladders, n_rungs, n_test_rows)."""
        machines = np.zeros(self.status.shape, dtype_of(jobs.Machine))
        for field in "support", "coef", "n_support", "intercept":
            machines[field] = self._by_fold(field)
        n_rows, folds = len(self.pairs.labels), self.folds
        return decide(
            self.device, self._kernels, self._kernel_index, machines,
            self.pairs.n_classes, n_rows, folds.test_rows, folds.test_bounds,
        )  # fmt: skip


def solve_ladders(
    device: Device, pairs: ClassPairs, folds: Folds, ladders: Sequence[Ladder]
) -> Iterator[tuple[list[int], Batch]]:
    """Solve the ladders in batches that fit the budget. Yields each with its ladders' indices."""
    by_shape = defaultdict(list)
    for index, ladder in enumerate(ladders):
        shape = len(ladder.Cs), len(ladder.kernels), len(ladder.class_weights), ladder.plain
        by_shape[shape].append(index)
    room = min(SOLUTION_SHARE * device.budget, MOST_SOLUTION_BYTES * max(1, device.n_teams // 2))
    for (n_rungs, *_), indices in by_shape.items():
        size = BYTES_PER_COEFFICIENT * pairs.variables.length.sum() * n_rungs * (folds.n_folds + 1)
        n_batches = -(-len(indices) // max(1, int(room // size)))
        for part in np.array_split(indices, n_batches):
            yield part.tolist(), Batch(device, pairs, folds, [ladders[index] for index in part])
