"""Sets a problem's bounds and starting point, and tells when a warm start cannot be trusted."""

from math import inf

from .jobs import Chain, Problem, Programme, SolveJob
from .loops import fill
from .structs import Lanes
from .team import (
    WIDTH,
    fma,
    gather,
    inline,
    larger,
    load,
    magnitude,
    positions,
    routine,
    spread,
    store,
    sync,
    team_max,
    team_sum,
    where,
)

DOUBTFUL_SHARE = 0.1  # of the held-out rows


@inline
def _side_bounds(chain: Chain, problem: Problem) -> tuple[float, float]:
    C, place = chain.Cs[problem.rung], problem.class_weights
    return chain.positive_weights[place] * C, -(chain.negative_weights[place] * C)


@inline
def bound_of(chain: Chain, problem: Problem, index: Lanes) -> Lanes:
    """Return some variables' bounds: those that are not zero, unless a row is held out."""
    positive, negative = _side_bounds(chain, problem)
    weight = gather(problem.weights, gather(chain.rows, index))
    return weight * where(index < chain.n_positive, positive, negative)


@routine
def set_bounds(whole: Programme, chain: Chain, problem: Problem) -> None:
    c_positive, c_negative = _side_bounds(chain, problem)
    sync()
    for t in range(0, whole.length, WIDTH):
        weight = gather(problem.weights, load(whole.columns.index, t))
        positive, inside = positions(t) < chain.n_positive, positions(t) < chain.n
        store(whole.hi, t, where(positive, weight * c_positive, 0.0))
        store(whole.lo, t, where(positive, 0.0, where(inside, weight * c_negative, 0.0)))
    sync()


@inline
def cold_gradient(chain: Chain, start: int) -> Lanes:
    sign = where(positions(start) < chain.n_positive, 1.0, -1.0)
    return load(chain.linear, start) - sign * chain.epsilon


@routine
def forget_gradient(whole: Programme, chain: Chain) -> None:
    fill(whole.settled, whole.length, 0.0)
    for t in range(0, whole.length, WIDTH):
        store(whole.gradient, t, cold_gradient(chain, t))
    sync()


@inline
def start_cold(whole: Programme, chain: Chain) -> None:
    fill(whole.beta, whole.length, 0.0)
    forget_gradient(whole, chain)


@routine
def grow(whole: Programme, chain: Chain, growth: float) -> None:
    """Scale a solution up with C if most of its support vectors were at the bound."""
    bounded = positions(0) * 0
    for t in range(0, whole.length, WIDTH):
        size, limit = magnitude(load(whole.beta, t)), load(whole.hi, t) - load(whole.lo, t)
        bounded = bounded + where(size == 0.0, 0, where(size * growth > 0.999999 * limit, 1, -1))
    if team_sum(bounded) > 0:
        sync()
        for t in range(0, whole.length, WIDTH):
            linear = cold_gradient(chain, t)
            store(whole.beta, t, load(whole.beta, t) * growth)
            store(whole.settled, t, load(whole.settled, t) * growth)
            store(whole.gradient, t, fma(load(whole.gradient, t) - linear, growth, linear))
        sync()


@routine
def depends_on_path(
    job: SolveJob, whole: Programme, chain: Chain, gap: float, intercept: float
) -> bool:
    """Whether LIBSVM's answer can differ from this optimum, so that only its own path gives it."""
    held, near = positions(0) * 0, positions(0) * 0
    largest, least = spread(0.0), spread(-inf)
    corner = gap < -chain.tol  # every β is at a bound, so every path finds the same β
    doubt = 1e-12 if corner else 2 * chain.tol
    for t in range(0, whole.length, WIDTH):
        out = (load(whole.lo, t) == load(whole.hi, t)) & (positions(t) < chain.n)
        decision = load(chain.linear, t) - load(whole.gradient, t) + intercept
        held = held + where(out, 1, 0)
        near = near + where(out & (magnitude(decision) < doubt), 1, 0)
        size = magnitude(load(whole.beta, t))
        largest, least = larger(largest, size), larger(least, where(size > 0.0, 0.0 - size, -inf))
    # At a corner any intercept in an interval is optimal. LIBSVM takes the midpoint, or else an
    # end if unequal bounds have left one β a rounding error short.
    if corner and team_max(largest) > -team_max(least):
        return True
    # Where K is nearly the identity, many held-out decisions are smaller than the tolerance.
    return job.classifies != 0 and team_sum(near) > min(
        DOUBTFUL_SHARE * team_sum(held), job.n_doubtful
    )
