"""Sizes batches by the clock, so that a search can store its work and stop at short intervals.

Ladders are solved apart from each other, so which of them share a batch changes no score.
"""

from collections.abc import Iterator
from time import perf_counter

WATCHED, UNWATCHED = 2.0, 10.0  # seconds for a batch, by whether anything waits for its end


class Pace:
    def __init__(self, seconds: float) -> None:
        self.seconds, self._each = seconds, 0.0

    def size(self, n_left: int, guess: float, least: int = 1) -> int:
        """Return how many to take next. ``guess`` is the seconds for one, until that is known."""
        n_batches = max(1, round(n_left * (self._each or guess) / self.seconds))
        return max(least, -(-n_left // n_batches))

    def record(self, count: int, seconds: float) -> None:
        self._each = max(seconds / count, self._each / 4, 1e-9)  # later ones may be slower again

    def cut(self, count: int, guess: float, least: int) -> Iterator[slice]:
        """Yield the parts of a list. The time until the next is asked for counts as a part's."""
        first = 0
        while first < count:
            started, end = (
                perf_counter(),
                min(count, first + self.size(count - first, guess, least)),
            )
            yield slice(first, end)
            self.record(end - first, perf_counter() - started)
            first = end
