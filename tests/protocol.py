"""Tables with known units, and the protocol's objects for them."""

import numpy as np
import pandas as pd

from gpusvm.studies.options import Options
from gpusvm.studies.protocol.problem import load
from gpusvm.studies.protocol.trial import Habits
from gpusvm.studies.protocol.validation import Validation
from gpusvm.studies.session import Session


def problem_of(table, target="y", **options):
    return load(table, target, Options(**options))


def validation_of(table, **options):
    own = Options(verbose=False, **options)
    return Validation(load(table, "y", own), Session("t", table, own), Habits())


def trial_of(table, **options):
    return validation_of(table, repeats=0, **options).final


def frame(values, **more):
    return pd.DataFrame(values).add_prefix("x").assign(**more)


def replicates(rng, n_samples=40, n_copies=4, n_features=12, noise=0.05):
    """Return noisy copies with random labels in a random order, and each row's sample."""
    sample = rng.permutation(np.repeat(np.arange(n_samples), n_copies))
    values = rng.normal(size=(n_samples, n_features))[sample]
    values += noise * rng.normal(size=values.shape)
    return frame(values, y=np.array(["a", "b"])[sample % 2]), sample


def field_trial(rng, n_sites=8, n_lines=12, n_plots=2):
    """Sites shift the features and the target apart. Within a site, x0 tells the target."""
    site, line = np.divmod(np.arange(n_sites * n_lines * n_plots) // n_plots, n_lines)
    own = rng.normal(size=(len(site), 3))
    y = 6 * rng.normal(size=n_sites)[site] + own[:, 0] + 0.3 * rng.normal(size=len(site))
    values = own + [0, 9, 9] * rng.normal(size=(n_sites, 3))[site]
    return frame(values, where=[f"P{n}" for n in site], what=[f"G{n}" for n in line], y=y)


def walks(rng, n=200):
    values = rng.normal(size=(n, 5)).cumsum(axis=0)
    return frame(values[:, 1:], when=pd.date_range("2021-03-01", periods=n), y=values[:, 0])
