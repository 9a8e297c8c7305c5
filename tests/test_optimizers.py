"""The optimisers alone, and inside SearchCV."""

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import loguniform, norm, randint
from sklearn.model_selection import KFold, cross_val_score

from gpusvm import SVC, GridSearchCV, SearchCV
from gpusvm.optimizers import BOA, BY_NAME, DE, GA, PSO, Bayes, CoarseToFine, GreyWolf, SalpSwarm
from gpusvm.optimizers.boa import chow_liu
from gpusvm.search.space import Space

from .cases import clouds, folds

SPACE = {"C": loguniform(1e-2, 1e3), "gamma": loguniform(1e-4, 10)}
X, y = clouds(150, k=3)


def run(optimizer, function, n_dims, generations, seed=0):
    optimizer.start(n_dims, generations * optimizer.population, np.random.default_rng(seed))
    history = []
    for _ in range(generations):
        history.append(optimizer.ask())
        optimizer.tell(function(history[-1]))
    return np.array(history)


def bumpy(points):
    z = 10 * (points - [0.3, 0.85])
    return -(z**2 + 2 - 2 * np.cos(2 * np.pi * z)).sum(axis=-1)


@pytest.mark.parametrize("kind", [PSO, DE, GA])
@pytest.mark.parametrize("seed", range(3))
def test_finds_the_optimum_among_many_local_ones(kind, seed):
    assert (
        bumpy(run(kind(population=50), bumpy, 2, 80, seed)).max() > -0.1
    )  # the next peak is -0.98


@given(
    st.sampled_from([PSO, DE, GA, GreyWolf, SalpSwarm, Bayes, BOA]),
    st.integers(4, 30),
    st.integers(1, 5),
    st.integers(0, 99),
)
def test_stays_in_the_cube_and_repeats_itself_despite_failures(kind, population, n_dims, seed):
    def function(points):
        return np.where(points[:, 0] < 0.4, np.nan, points.sum(axis=1))

    optimizer = kind(population)
    history = run(optimizer, function, n_dims, 6, seed)
    assert history.shape == (6, population, n_dims)
    assert ((history >= 0) & (history <= 1)).all()
    np.testing.assert_array_equal(run(optimizer, function, n_dims, 6, seed), history)


@pytest.mark.parametrize("kind", [GreyWolf, SalpSwarm, Bayes, BOA])
def test_beats_random_search_on_a_slanted_bowl(kind):
    def bowl(points):
        z = points - [0.2, 0.7, 0.6]
        return -(z**2).sum(axis=-1) - 3 * (z[..., 0] + z[..., 1]) ** 2

    by_chance = np.median(bowl(np.random.default_rng(0).random((50, 400, 3))).max(axis=1))
    found = [bowl(run(kind(population=20), bowl, 3, 20, seed)).max() for seed in range(5)]
    assert np.median(found) > by_chance / 5


def test_wolves_end_on_the_mean_of_their_three_leaders():
    wolves = GreyWolf(7)
    seen = run(wolves, bumpy, 2, 3).reshape(-1, 2)
    leaders = seen[np.argsort(-bumpy(seen))[:3]]
    np.testing.assert_allclose(wolves.ask(), np.tile(leaders.mean(axis=0), (7, 1)))


def test_salps_follow_the_one_before():
    first, second = run(SalpSwarm(8), bumpy, 2, 2)
    np.testing.assert_allclose(second[4:], (first[4:] + second[3:-1]) / 2)
    assert np.abs(second[:4] - first[bumpy(first).argmax()]).max() <= 2 * np.exp(-4)


def test_a_bayesian_batch_holds_distinct_points():
    assert all(len(np.unique(batch, axis=0)) == 8 for batch in run(Bayes(8), bumpy, 2, 4))


def test_the_published_two_step_grid():
    space = {"C": loguniform(2.0**-5, 2.0**15), "gamma": loguniform(2.0**-15, 2.0**3)}
    search = SearchCV(SVC(), space, optimizer=CoarseToFine((11, 10), 17), max_evals=999, cv=2)
    results = search.fit(X, y).cv_results_
    powers = np.log2([list(candidate.values()) for candidate in results["params"]]).round(6)
    assert set(map(tuple, powers[:110])) == {
        (c, g) for c in range(-5, 16, 2) for g in range(-15, 4, 2)
    }
    steps = powers[110:] - powers[results["mean_test_score"][:110].argmax()]
    assert set(map(tuple, 4 * steps)) == {(c, g) for c in range(-8, 9) for g in range(-8, 9)}


def test_the_tree_finds_a_chain_of_dependencies():
    rng, cells = np.random.default_rng(0), np.zeros((500, 4), int)
    cells[:, 0] = rng.integers(3, size=500)
    for parent, child in (0, 2), (2, 3), (3, 1):
        cells[:, child] = np.where(
            rng.random(500) < 0.3, rng.integers(3, size=500), cells[:, parent]
        )
    assert chow_liu(cells, 3) == [(0, -1), (2, 0), (3, 2), (1, 3)]


def test_a_swarm_without_attraction_coasts_to_a_halt():
    first, second, third = run(PSO(9, inertia=0.5, cognitive=0, social=0), bumpy, 2, 3)
    np.testing.assert_allclose(third - second, (second - first) / 2)


def test_de_without_crossover_changes_exactly_one_coordinate():
    first, second = run(DE(20, crossover=0), lambda points: points[:, 0], 5, 2)
    assert ((first != second).sum(axis=1) == 1).all()


def test_ga_keeps_its_two_best():
    first, second = run(GA(20), bumpy, 2, 2)
    np.testing.assert_array_equal(second[:2], first[np.argsort(-bumpy(first))[:2]])


def test_the_cubes_corners_decode_to_valid_values():
    space = Space({"a": randint(2, 5), "b": ["x", None], "c": norm(), "d": loguniform(1, 100)})
    low, middle, high = space.decode([[0] * 4, [0.5] * 4, [1] * 4])
    assert middle == {"a": 3, "b": None, "c": 0, "d": pytest.approx(10)}
    assert (low["a"], low["b"], high["a"], high["b"], type(low["a"])) == (2, "x", 4, None, int)
    assert np.isfinite([low["c"], high["c"]]).all()


def test_a_list_of_spaces():
    space = Space([{"a": [1, 2]}, {"b": [3, 4]}])
    assert space.decode([[0.9, 0.1, 0.2], [0.9, 0.1, 0.7]]) == [{"a": 2}, {"b": 3}]


@pytest.mark.parametrize("name", BY_NAME)
def test_search_rivals_a_grid_and_reports_true_scores(name):
    search = SearchCV(SVC(), SPACE, optimizer=name, max_evals=103, cv=folds(), random_state=0).fit(
        X, y
    )
    grid = GridSearchCV(
        SVC(), {"C": np.logspace(-2, 3, 9), "gamma": np.logspace(-4, 1, 9)}, cv=folds()
    )
    assert search.best_score_ >= grid.fit(X, y).best_score_ - 0.02
    results = search.cv_results_
    assert len(results["params"]) == (98 if name == "refine" else 103)
    for row in 0, 50, -1:
        expected = cross_val_score(
            sklearn.svm.SVC(**results["params"][row]), X, y, cv=folds()
        ).mean()
        assert results["mean_test_score"][row] == pytest.approx(expected, abs=0.005)
    assert search.fit(X, y).cv_results_["params"] == results["params"]


class Stuck:
    def start(self, n_dims, max_evals, rng):
        self.points = np.full((3, n_dims), 0.5)

    def ask(self):
        return self.points

    def tell(self, scores):
        self.points = self.points + 1e-9


@pytest.mark.parametrize(
    ("options", "n_evals"),
    [({"patience": 2}, 9), ({"patience": None}, 100), ({"max_time": 1e-9}, 3)],
)
def test_stopping_with_the_users_own_optimiser_and_frozen_splits(options, n_evals):
    redrawing = KFold(3, shuffle=True, random_state=np.random.RandomState(0))
    optimizer = Stuck()
    search = SearchCV(SVC(), SPACE, optimizer=optimizer, cv=redrawing, **options).fit(X, y)
    assert len(search.cv_results_["params"]) == n_evals
    assert len(set(search.cv_results_["split0_test_score"])) == 1
    assert not vars(optimizer)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"optimizer": "annealing"}, "optimizer must be one of 'pso'"),
        ({"optimizer": PSO(population=1)}, "population"),
        ({"optimizer": DE(crossover=2)}, "crossover"),
        ({"max_evals": 0}, "max_evals"),
        ({"param_distributions": {"C": []}}, "'C' needs a list"),
        ({"param_distributions": {}}, "no parameter"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        SearchCV(SVC(), SPACE).set_params(**options).fit(X, y)
