"""Solves candidates x folds x class pairs together.

Candidates that differ only in C form a *ladder*. One ladder and one class pair make a *chain*,
which a team solves in order over all folds and rungs, sharing kernel rows and warm starts.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Buffer, Device, Launch, Mirror, Teams, column
from gpusvm.kernels import jobs
from gpusvm.kernels.structs import dtype_of

from .answers import Answers
from .decisions import Electorate
from .folds import Folds, Pairs
from .ladders import OWN_GAMMA, Ladder, Ladders, Solution
from .plan import Shape, make_plan
from .rounds import Rounds
from .spaces import solve_spaces

# Another trainer: it returns β for a ladder, (n_folds, n_rungs, the padded variables of all pairs).
type Proposer = Callable[[Pairs, Folds, Ladder], Buffer]

LARGEST_C = 1e30  # stands for infinity
LEAST_SHARERS = 8  # may join one chain; more would mostly wait for its anchors, unless idle anyway
# On a card, a problem pauses after this many steps times variables, or between these many steps.
LAUNCH_VALUES, LAUNCH_STEPS = 2**28, (1000, 50_000)


def step_limit(n: Any) -> Any:
    """The bound on one problem's steps when ``max_iter`` sets none, as in LIBSVM."""
    return np.maximum(10_000_000, 100 * n)


def shape_of(device: Device, ladder: Ladder, n_rungs: int, proposer: Proposer | None) -> Shape:
    """A device that solves in rounds takes all folds at once, so none can start from another."""
    sizes = n_rungs, len(ladder.kernels), len(ladder.class_weights)
    own: Literal["cold", "warm"] = "cold" if device.shared_bytes else "warm"
    return Shape(*sizes, "plain" if ladder.plain else "given" if proposer else own)


class Batch:
    """Some ladders of one shape. Their solutions last until the device's next batch.

    ``load`` puts as many other ladders of that shape in their place, with one upload.
    """

    def __init__(
        self,
        device: Device,
        pairs: Pairs,
        folds: Folds,
        ladders: Ladders,
        proposer: Proposer | None = None,
    ) -> None:
        self.device, self.pairs, self.folds, self._proposer = device, pairs, folds, proposer
        first = ladders.patterns[ladders.pattern[0]]
        shape = self.shape = shape_of(device, first, int(ladders.n_rungs[0]), proposer)
        self.trainer = "cuml" if shape.starts == "given" else "native"
        self._plan = make_plan(shape, folds)
        self._problems = device.put_records(self._plan.problems)
        n, n_problems = len(ladders), len(self._plan.problems)
        self._inputs = Mirror(
            device,
            {
                "chains": ((n, pairs.n_pairs), dtype_of(jobs.Chain)),
                "kernels": ((n, shape.n_kernels), dtype_of(jobs.Kernel)),
                "Cs": ((n, shape.n_rungs), float),
                "class_weights": ((n, pairs.n_classes, shape.n_class_weights), float),
            },
        )
        self._kernels = self._inputs.words("kernels")
        cells = n, folds.n_folds + 1, shape.n_rungs, pairs.n_pairs
        self._machines = device.empty((*cells, dtype_of(jobs.Machine).itemsize // 8), np.int64)
        self._progress = device.empty((n, pairs.n_pairs, 1 + n_problems), np.int32)
        self._n_used = device.empty(1, np.int32)
        self._is_resumable = bool(device.shared_bytes)
        self._stride = pairs.variables.total if self._is_resumable else 0
        self._describe_chains()
        self._prepared: dict[Any, Any] = {}  # launches, which point into scratch memory
        self.n_moves = self._n_features = -1
        self._patterns: Any = None  # as they were last loaded
        self.load(ladders)

    @property
    def n_bytes(self) -> int:
        """About as much as it holds beside scratch memory, with its decisions for all rows."""
        n_models = len(self.ladders) * self.shape.n_rungs
        return 2 * self._machines.nbytes + 8 * n_models * self.folds.weights.size

    def _describe_chains(self) -> None:
        """Fill in the chains' fields that do not depend on the candidates."""
        device, pairs, variables = self.device, self.pairs, self.pairs.variables
        chains = self._inputs.host["chains"]
        ladder, pair = np.arange(len(chains))[:, None], np.arange(pairs.n_pairs)

        def address(of: Any, *index: Any) -> Any:
            """``of`` is a buffer, or the name of one of the inputs."""
            if isinstance(of, str):
                first, of = self._inputs.addresses[of], self._inputs.host[of]
            else:
                first = device.address(of)
            return first + sum(place * step for place, step in zip(index, of.strides, strict=False))

        chains["n"], chains["n_positive"] = variables.n, variables.n_positive
        chains["rows"], chains["linear"] = variables.row_addresses, variables.linear_addresses
        chains["room"] = variables.length
        chains["kernels"], chains["Cs"] = address("kernels", ladder), address("Cs", ladder)
        chains["positive_weights"] = address("class_weights", ladder, pairs.first_class)
        chains["negative_weights"] = address("class_weights", ladder, pairs.second_class)
        chains["machines"] = address(self._machines, ladder, 0, 0, pair)
        chains["progress"] = address(self._progress, ladder, pair)
        # A team that finds the queue empty joins a chain that is under way. On the CPU, the folds
        # of a small chain gain more from sharing one team's tableau. A card has teams to spare.
        if len(self._plan.problems) > self._plan.run_length and device.narrow.most > 1:
            chains["is_shared"] = device.is_card | (variables.n > jobs.MAX_SHARED_ROWS)

    def _place_states(self) -> None:
        """Give each problem room for its β and gradient, which last only as long as ``solve``."""
        device, chains = self.device, self._inputs.host["chains"]
        shape = 2, len(chains), len(self._plan.problems), self._stride
        n_bytes = 8 * math.prod(shape)
        states = device.scratch("states", n_bytes)[:n_bytes].view(np.float64).reshape(shape)
        first = device.address(states) + states.strides[1] * np.arange(len(chains))[:, None]
        chains["betas"] = first + 8 * self.pairs.variables.first
        chains["gradients"], self._states = chains["betas"] + states.strides[0], states

    def _load_patterns(self, ladders: Ladders) -> None:
        inputs, places = self._inputs.host, dict.fromkeys(ladders.pattern.tolist(), 0)
        own = [ladders.patterns[pattern] for pattern in places]
        places.update(zip(places, range(len(places)), strict=True))
        chains, kernels = inputs["chains"], inputs["kernels"]
        place = np.array([places[pattern] for pattern in ladders.pattern.tolist()])
        records = [[operands.kernel(f) for operands, f in one.kernels] for one in own]
        kernels[...] = np.array(records, kernels.dtype).take(place, axis=0)
        inputs["class_weights"][...] = np.array([one.class_weights.T for one in own])[place]
        limits = np.array([(one.tol, min(one.max_iter, 2**53)) for one in own])[place]
        chains["tol"], max_iter = limits[:, :1], limits[:, 1:]
        chains["max_steps"] = np.where(max_iter >= 0, max_iter, step_limit(self.pairs.variables.n))
        if self._is_resumable:
            self._place_states()
        if self._n_features != (n_features := int(kernels["n_features"].max())):
            self._n_features, self._prepared = n_features, {}

    def load(self, ladders: Ladders) -> Self:
        self.ladders, inputs = ladders, self._inputs.host
        patterns = list(ladders.patterns), ladders.pattern.tolist()
        if (patterns, self.device.n_moves) != self._patterns:
            self._load_patterns(ladders)
            self._patterns = patterns, self.device.n_moves
        gammas, epsilons = ladders.numbers[:, :, None]
        np.copyto(inputs["kernels"]["gamma"], gammas, where=gammas != OWN_GAMMA)
        np.minimum(ladders.Cs[:, : self.shape.n_rungs], LARGEST_C, out=inputs["Cs"])
        inputs["chains"]["epsilon"] = epsilons
        self._inputs.send()
        if self._proposer and self.shape.starts == "given":
            for betas, one in zip(self._states[0], ladders, strict=True):
                betas[...] = self._proposer(self.pairs, self.folds, one).reshape(betas.shape)
        return self

    def _once[T](self, key: Any, prepare: Callable[[], T]) -> T:
        """Keep something that points into scratch memory, for as long as that stays in place."""
        if self.n_moves != self.device.n_moves or key not in self._prepared:
            made = prepare()
            if self.n_moves != self.device.n_moves:
                self.n_moves, self._prepared = self.device.n_moves, {}
            self._prepared[key] = made
        return self._prepared[key]

    def _order_chains(self, n_left: NDArray[Any]) -> Iterator[tuple[Teams, int, NDArray[Any]]]:
        """Yield each kind of team with the size of its largest chain, and its tasks.

        ``n_left`` counts each chain's runs of problems that are not solved.
        """
        device, inputs = self.device, self._inputs.host
        n, is_shared = inputs["chains"]["n"].ravel(), inputs["chains"]["is_shared"].ravel() != 0
        # Longest first, so that no team is left working alone. A larger γ frees more variables.
        order = np.lexsort((-np.repeat(inputs["kernels"]["gamma"][:, 0], self.pairs.n_pairs), -n))
        order = order[n_left[order] > 0]
        n_wide = np.count_nonzero(n[order] > device.wide_from) if device.is_card else 0
        for teams, tasks in (device.wide, order[:n_wide]), (device.narrow, order[n_wide:]):
            if len(tasks):
                most = min(teams.most, max(LEAST_SHARERS, teams.most // len(tasks)))
                n_sharers = np.where(is_shared[tasks], n_left[tasks], 1)
                _, places = (np.arange(most)[:, None] < n_sharers).nonzero()
                yield teams, int(n[tasks[0]]), tasks[places].astype(np.int32)

    def _job_fields(self) -> dict[str, Any]:
        """Return what a ``SolveJob`` says of the problems, with room for their solutions."""
        device, plan, n_variables = self.device, self._plan, self.pairs.variables.total
        n_states = 2 * np.count_nonzero(plan.problems["is_anchor"])
        room = int(len(self.ladders) * n_variables * (len(plan.problems) + n_states))
        return {
            "support": device.scratch("support", 4 * room),
            "coef": device.scratch("coef", 8 * room),
            "n_used": self._n_used,
            "chains": self._inputs.addresses["chains"],
            "problems": self._problems,
            "n_problems": len(plan.problems),
            "run_length": plan.run_length,
            "n_nested_folds": plan.n_nested_folds,
            "n_pairs": self.pairs.n_pairs,
            "classifies": self.pairs.classifies,
            "n_doubtful": self.folds.n_doubtful,
            "plain": self.shape.starts == "plain",
            "is_proposed": self.shape.starts == "given",
            "state_stride": self._stride,
        }

    def _lay_out_rounds(self) -> Rounds:
        chains, address = self._inputs.host["chains"].ravel(), self._inputs.addresses["chains"]
        sizes = self.shape.n_kernels, self._n_features
        return Rounds(self.device, chains, address, *sizes, self._fields)

    def _run_general_solver(self, n_left: NDArray[Any]) -> None:
        device = self.device
        for teams, n, tasks in self._order_chains(n_left):
            work = solve_spaces(device, teams, len(tasks), n, self._n_features)
            steps = np.clip(LAUNCH_VALUES // n, *LAUNCH_STEPS) if self._is_resumable else 2**62
            Launch(
                device, jobs.SolveJob, work.teams, **self._fields, tasks=device.put(tasks),
                spaces=work.spaces, n_spaces=len(work.spaces), helps=work.helps, launch_steps=steps,
            ).run_queue(len(tasks))  # fmt: skip

    def solve(self) -> Self:
        """Solve every problem: in rounds where the device can, and then by the general solver."""
        plan, self._fields = self._plan, self._once("fields", self._job_fields)
        self._on_host: list[NDArray[Any]] = []
        self._n_used.fill(0)
        n_runs, n = len(plan.problems) // plan.run_length, self.pairs.variables.n
        # One small fit goes to the general solver, which then ends on LIBSVM's very numbers.
        if self.shape.starts == "cold" and (n_runs > 1 or n.max() > jobs.DENSE_ROWS):
            progress = self._once("rounds", self._lay_out_rounds).run(self._progress)
        else:
            self._progress.fill(0)
            self._run_general_solver(np.full(len(self.ladders) * self.pairs.n_pairs, n_runs))
            if not self._is_resumable:
                return self
            progress = self.device.get(self._progress)
        while (is_left := progress[..., 1:] != jobs.SOLVED).any():
            self._progress[..., 0] = 0
            self._run_general_solver(is_left.sum(axis=2).ravel())
            progress = self.device.get(self._progress)
        return self

    def status(self) -> Buffer:
        """Return the worst status among the class pairs, (n_ladders, n_folds, n_rungs)."""
        return column(self._machines, jobs.Machine, "status")[:, :-1].max(axis=3)

    def decide(self, rows: Electorate, keep_values: bool = False) -> Buffer:
        """Return the labels of each fold's rows, (n_ladders, n_rungs, n_rows), or the decision
        values, (n_ladders, n_rungs, n_pairs, n_rows).
        """
        given = self._kernels, self._machines, self.pairs.n_rows, self._n_features, keep_values
        prepare = partial(self.device.retrying, partial(rows.prepare, *given))
        start, result = self._once((rows, keep_values), prepare)
        start()
        return result

    def tally(self, answers: Answers) -> NDArray[np.float64]:
        """Decide some rows, and return only their sums, (n_ladders, n_rungs, n_folds, n_sums)."""
        found = self.decide(answers.rows, keep_values=not answers.n_classes)
        return self._once(answers, partial(answers.prepare, found, self._machines))()

    def solution(self, ladder: int, fold: int, rung: int) -> Solution:
        """Copy out the machines of one candidate in one fold."""
        device = self.device
        if not self._on_host:
            n = int(device.get(self._n_used)[0]) * jobs.GRANULE
            parts = self._machines, self._fields["support"][: 4 * n], self._fields["coef"][: 8 * n]
            self._on_host = [device.get(part) for part in parts]
        words, support, coef = self._on_host
        machines = words[ladder, fold, rung].view(dtype_of(jobs.Machine))[:, 0]
        counts = machines["n_support"].copy()
        first = (machines["coef"] - device.address(self._fields["coef"])) // 8
        index = np.repeat(first - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        return Solution(
            support.view(np.int32)[index],
            coef.view(float)[index],
            counts,
            *(machines[field].copy() for field in ("intercept", "status", "gap", "steps")),
        )
