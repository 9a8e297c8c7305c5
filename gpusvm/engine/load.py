"""The rough size of some work, for choosing a device and for cutting the work into batches."""

from typing import NamedTuple

from gpusvm.devices.cpu import usable_cores

# Seconds on one CPU core, fitted to the benchmarks' grid searches. Where there is a card to choose,
# ``rates.py`` measures both devices instead.
CPU_VALUE, CPU_FEATURE = 0.5e-9, 0.03e-9  # for a kernel value, and for each of its features
CPU_PROBLEM = 0.2e-9  # for a warm-started problem, times its rows squared


class Load(NamedTuple):
    """The rough size of some work."""

    values: float  # kernel values to compute
    n_features: int
    problems: float = 0
    rows: float = 0  # in each problem
    launches: int = 1  # the problems come in this many batches, one after another
    result_bytes: float = 0

    @classmethod
    def of_training(
        cls, n_rows: int, n_features: int, n_classes: int, n_fits: int = 1, launches: int = 1
    ) -> "Load":
        n_kernels = max(1.0, n_fits / 5)  # folds and values of C share kernel rows
        n_pairs, rows = n_classes * (n_classes - 1) / 2, 2 * n_rows / max(n_classes, 2)
        return cls(0.5 * n_kernels * n_rows**2, n_features, n_fits * n_pairs, rows, launches)

    def arithmetic(self) -> float:
        return self.values * (CPU_VALUE + CPU_FEATURE * self.n_features)

    def cpu_seconds(self) -> float:
        at_once = min(usable_cores(), max(1.0, self.problems / self.launches))
        solving = self.problems * CPU_PROBLEM * self.rows**2 / at_once
        return self.arithmetic() / usable_cores() + solving

    def terms(self) -> list[float]:
        """Return the amounts that a device's time is taken to be proportional to."""
        in_all = self.launches, self.values, self.values * self.n_features, self.result_bytes
        return [*in_all, self.launches * self.rows, self.problems * self.rows]
