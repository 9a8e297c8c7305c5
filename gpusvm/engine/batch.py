"""Solves candidates x folds x class pairs together.

Candidates that differ only in C form a *ladder*. One ladder and one class pair make a *chain*,
which a team solves in order over all folds and rungs, sharing kernel rows and warm starts.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Buffer, Device, Teams, column
from gpusvm.kernels import jobs
from gpusvm.kernels.structs import dtype_of

from .decisions import Electorate
from .folds import Folds, Pairs
from .ladders import Ladder, Solution
from .plan import Shape, make_plan
from .spaces import SPACE_SHARE, least_budget, solve_spaces

# Another trainer: it returns β for a ladder, (n_folds, n_rungs, the padded variables of all pairs).
type Proposer = Callable[[Pairs, Folds, Ladder], Buffer]

LARGEST_C = 1e30  # stands for infinity
LEAST_SHARERS = 8  # may join one chain; more would mostly wait for its anchors, unless idle anyway
BYTES_PER_COEFFICIENT = 12  # a row number and a β
SOLUTION_SHARE = 0.2  # of the budget
SOLUTION_BYTES_PER_TEAM = 2**26  # keeps batches short enough to report progress


def step_limit(n: Any) -> Any:
    """The bound on one problem's steps when ``max_iter`` sets none, as in LIBSVM."""
    return np.maximum(10_000_000, 100 * n)


def shape_of(ladder: Ladder, proposer: Proposer | None) -> Shape:
    sizes = len(ladder.Cs), len(ladder.kernels), len(ladder.class_weights)
    return Shape(*sizes, "plain" if ladder.plain else "given" if proposer else "warm")


def _ladder_bytes(pairs: Pairs, folds: Folds, n_rungs: int) -> int:
    return BYTES_PER_COEFFICIENT * pairs.variables.length.sum() * n_rungs * (folds.n_folds + 3)


def most_ladders(device: Device, pairs: Pairs, folds: Folds, n_rungs: int) -> int:
    """Return how many ladders one batch can hold."""
    room = min(SOLUTION_SHARE * device.budget, SOLUTION_BYTES_PER_TEAM * max(2, device.narrow.most))
    return max(1, int(room // _ladder_bytes(pairs, folds, n_rungs)))


def check_room(device: Device, pairs: Pairs, folds: Folds, ladders: Sequence[Ladder]) -> None:
    """Refuse ladders unless one team's work space fits beside one's features and solutions."""
    n, longest = int(pairs.variables.n.max()), max(ladders, key=lambda one: len(one.Cs))
    operands = {id(own): own for own, _ in longest.kernels}.values()
    teams = device.wide if n > device.wide_from else device.narrow
    space = least_budget(teams, n, max(own.n_features for own in operands))
    rest = sum(own.least_bytes for own in operands) + _ladder_bytes(pairs, folds, len(longest.Cs))
    device.require(max(space, rest / (1 - SPACE_SHARE)), "This work")


class Batch:
    """Some ladders of one shape. Their solutions last until the device's next batch.

    Everything stays on the device, where ``Cs`` and ``gammas`` can be changed between solves.
    """

    def __init__(
        self,
        device: Device,
        pairs: Pairs,
        folds: Folds,
        ladders: Sequence[Ladder],
        proposer: Proposer | None = None,
    ) -> None:
        self.device, self.pairs, self.folds, self.ladders = device, pairs, folds, ladders
        self.shape = shape_of(ladders[0], proposer)
        self.trainer = "cuml" if self.shape.starts == "given" else "native"
        self._plan = make_plan(self.shape, folds)
        self._problems = device.put_records(self._plan.problems)
        records = [[operands.kernel(f) for operands, f in ladder.kernels] for ladder in ladders]
        kernels = np.array(records, dtype_of(jobs.Kernel))
        self._kernels, self._n_features = device.put_records(kernels), kernels["n_features"].max()
        self.gammas = column(self._kernels, jobs.Kernel, "gamma")
        self.Cs = device.put(np.minimum([ladder.Cs for ladder in ladders], LARGEST_C))
        self._class_weights = device.put(np.array([one.class_weights.T for one in ladders], float))
        self._starts = device.empty((len(ladders), 0), float)
        if proposer and self.shape.starts == "given":
            self._starts = device.xp.stack([proposer(pairs, folds, one) for one in ladders])

        cells = len(ladders), folds.n_folds + 1, self.shape.n_rungs, pairs.n_pairs
        self._machines = device.empty((*cells, dtype_of(jobs.Machine).itemsize // 8), np.int64)
        self._progress = device.empty(
            (len(ladders), pairs.n_pairs, 1 + len(self._plan.problems)), np.int32
        )
        chains = self._describe_chains()
        self._chains = device.put_records(chains)
        self._launches = list(self._order_chains(chains, kernels["gamma"][:, 0]))

    def _describe_chains(self) -> NDArray[Any]:
        """Return the chains, (n_ladders, n_pairs)."""
        device, pairs, variables = self.device, self.pairs, self.pairs.variables
        ladder, pair = np.arange(len(self.ladders))[:, None], np.arange(pairs.n_pairs)

        def address(buffer: Buffer, *index: Any) -> Any:
            steps = zip(index, buffer.strides, strict=False)
            return device.address(buffer) + sum(place * stride for place, stride in steps)

        chains = np.zeros((len(ladder), len(pair)), dtype_of(jobs.Chain))
        chains["n"], chains["n_positive"] = variables.n, variables.n_positive
        chains["rows"], chains["linear"] = variables.row_addresses, variables.linear_addresses
        chains["kernels"], chains["Cs"] = address(self._kernels, ladder), address(self.Cs, ladder)
        chains["positive_weights"] = address(self._class_weights, ladder, pairs.first_class)
        chains["negative_weights"] = address(self._class_weights, ladder, pairs.second_class)
        chains["tol"] = [[one.tol] for one in self.ladders]
        chains["epsilon"] = [[one.epsilon] for one in self.ladders]
        max_iter = np.array([[one.max_iter] for one in self.ladders])
        chains["max_steps"] = np.where(max_iter >= 0, max_iter, step_limit(variables.n))
        chains["starts"] = address(self._starts, ladder) + 8 * variables.first
        chains["machines"] = address(self._machines, ladder, 0, 0, pair)
        chains["progress"] = address(self._progress, ladder, pair)
        # A team that finds the queue empty joins a chain that is under way. On the CPU, the folds
        # of a small chain gain more from sharing one team's tableau. A card has teams to spare.
        if len(self._plan.problems) > self._plan.run_length and device.narrow.most > 1:
            chains["is_shared"] = device.is_card | (variables.n > jobs.MAX_SHARED_ROWS)
        return chains

    def _order_chains(
        self, chains: NDArray[Any], gammas: NDArray[Any]
    ) -> Iterator[tuple[Teams, int, Buffer]]:
        """Yield each kind of team with the size of its largest chain, and its tasks."""
        device, n, is_shared = self.device, chains["n"].ravel(), chains["is_shared"].ravel() != 0
        # Longest first, so that no team is left working alone. A larger γ frees more variables.
        order = np.lexsort((-np.repeat(gammas, chains.shape[1]), -n))
        n_wide = np.count_nonzero(n > device.wide_from) if device.is_card else 0
        n_runs = len(self._plan.problems) // self._plan.run_length
        for teams, tasks in (device.wide, order[:n_wide]), (device.narrow, order[n_wide:]):
            if len(tasks):
                n_sharers = min(teams.most, n_runs, max(LEAST_SHARERS, teams.most // len(tasks)))
                queue = np.concatenate([tasks, *[tasks[is_shared[tasks]]] * (n_sharers - 1)])
                yield teams, int(n[tasks[0]]), device.put(queue.astype(np.int32))

    def solve(self) -> Self:
        """Solve every problem, with the present ``Cs`` and ``gammas``."""
        device, plan, n_variables = self.device, self._plan, self.pairs.variables.length.sum()
        n_states = 2 * np.count_nonzero(plan.problems["is_anchor"])
        room = int(len(self.ladders) * n_variables * (len(plan.problems) + n_states))
        self._support = device.scratch("support", 4 * room)
        self._coef = device.scratch("coef", 8 * room)
        self._n_used = device.put(np.zeros(1, np.int32))
        self._on_host: list[NDArray[Any]] = []
        self._progress.fill(0)
        for teams, n, tasks in self._launches:
            work = solve_spaces(device, teams, len(tasks), n, int(self._n_features))
            device.run(
                jobs.SolveJob, len(tasks), work.teams,
                spaces=work.spaces, n_spaces=len(work.spaces), helps=work.helps,
                tasks=tasks, chains=self._chains,
                problems=self._problems, n_problems=len(plan.problems), run_length=plan.run_length,
                n_pairs=self.pairs.n_pairs, classifies=self.pairs.classifies,
                n_doubtful=self.folds.n_doubtful,
                plain=self.shape.starts == "plain",
                n_nested_folds=plan.n_nested_folds, start_stride=self._starts.shape[-1],
                support=self._support, coef=self._coef, n_used=self._n_used,
            )  # fmt: skip
        return self

    def status(self) -> Buffer:
        """Return the worst status among the class pairs, (n_ladders, n_folds, n_rungs)."""
        return column(self._machines, jobs.Machine, "status")[:, :-1].max(axis=3)

    def decide(self, rows: Electorate, keep_values: bool = False) -> Buffer:
        """Return the labels of each fold's rows, (n_ladders, n_rungs, n_rows), or the decision
        values, (n_ladders, n_rungs, n_pairs, n_rows).
        """
        n_rows, n_features = self.pairs.n_rows, int(self._n_features)
        return rows.decide(self._kernels, self._machines, n_rows, n_features, keep_values)

    def solution(self, ladder: int, fold: int, rung: int) -> Solution:
        """Copy out the machines of one candidate in one fold."""
        device = self.device
        if not self._on_host:
            n = int(device.get(self._n_used)[0]) * jobs.GRANULE
            parts = self._machines, self._support[: 4 * n], self._coef[: 8 * n]
            self._on_host = [device.get(part) for part in parts]
        words, support, coef = self._on_host
        machines = words[ladder, fold, rung].view(dtype_of(jobs.Machine))[:, 0]
        counts = machines["n_support"].copy()
        first = (machines["coef"] - device.address(self._coef)) // 8
        index = np.repeat(first - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        return Solution(
            support.view(np.int32)[index],
            coef.view(float)[index],
            counts,
            *(machines[field].copy() for field in ("intercept", "status", "gap", "steps")),
        )


def solve_ladders(
    device: Device,
    pairs: Pairs,
    folds: Folds,
    ladders: Sequence[Ladder],
    proposer: Proposer | None = None,
) -> Iterator[tuple[list[int], Batch]]:
    """Solve the ladders in batches that fit the budget. Yields each with its ladders' indices."""

    def solve_some(waiting: list[int], n_rungs: int) -> tuple[list[int], Batch]:
        n_batches = -(-len(waiting) // most_ladders(device, pairs, folds, n_rungs))
        part = waiting[: -(-len(waiting) // n_batches)]
        batch = Batch(device, pairs, folds, [ladders[index] for index in part], proposer)
        return part, batch.solve()

    check_room(device, pairs, folds, ladders)
    by_shape = defaultdict(list)
    for index, ladder in enumerate(ladders):
        by_shape[shape_of(ladder, proposer)].append(index)
    for shape, waiting in by_shape.items():
        while waiting:
            part, batch = device.retrying(partial(solve_some, waiting, shape.n_rungs))
            del waiting[: len(part)]
            yield part, batch
