"""What is taken for the independent unit, and that no split parts one."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from gpusvm import read_table

from .cases import DATA, needs_data
from .protocol import field_trial, frame, problem_of, replicates, validation_of, walks

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
seeds, few = st.integers(0, 999), settings(max_examples=12)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def every_split(validation):
    for trial, outer in zip(validation.trials, validation.outer, strict=True):
        yield outer.train, outer.test
        yield from ((trial.train[train], trial.train[test]) for train, test in trial.cv)
    yield from (tuple(validation.final.train[side] for side in one) for one in validation.final.cv)


def keeps_apart(validation, units):
    units = np.asarray(units)
    return all(not set(units[a]) & set(units[b]) for a, b in every_split(validation))


@few
@given(seeds, st.integers(2, 6), st.sampled_from([(4, 0.01), (12, 0.1), (60, 0.3)]))
def test_near_copies_are_one_sample(seed, n_copies, shape):
    table, sample = replicates(np.random.default_rng(seed), 40, n_copies, *shape)
    labels = problem_of(table).units.labels
    assert (pd.Series(labels).groupby(sample).nunique() == 1).all()
    assert len(set(labels)) >= 36


def test_near_copies_that_differ_in_a_code_or_in_number(rng):
    table, sample = replicates(rng, n_features=4, noise=0.01)
    table = table.assign(reading=table.groupby(sample).cumcount(), y=rng.normal(size=len(table)))
    kept = rng.random(len(table)) < 0.7
    assert adjusted_rand_score(sample[kept], problem_of(table[kept]).units.labels) > 0.97


def test_noisy_replicates_that_are_listed_together(rng):
    table, sample = replicates(rng, n_features=20, noise=0.7)
    order = np.argsort(sample)
    assert adjusted_rand_score(sample[order], problem_of(table.iloc[order]).units.labels) > 0.97


def test_a_few_rounded_copies_among_other_rows(rng):
    table = frame(rng.normal(size=(200, 8)), y=rng.normal(size=200))
    labels = problem_of(pd.concat([table, table[:9].round(3)], ignore_index=True)).units.labels
    assert (len(set(labels)), labels[200:].tolist()) == (200, labels[:9].tolist())


@few
@given(seeds, st.sampled_from([2, 3, 10, 200]), st.integers(2, 20))
def test_dense_rows_and_tight_classes_are_not_copies(seed, n_features, n_classes):
    X, y = datasets.make_blobs(
        240, n_features, centers=n_classes, cluster_std=0.3, random_state=seed
    )
    units = problem_of(frame(X, y=[f"c{n}" for n in y]).sort_values("y")).units
    assert (units.held_out, len(set(units.labels)) > 230) == ("new samples", True)


@needs_data
@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("dry_bean.csv", "Class"),
        ("letter.csv.gz", "lettr"),
        ("satimage.csv.gz", "classes"),
        ("soybean_large.csv", "class"),
        ("wheat_seeds.csv", "variety"),
        ("spectra_forages.csv.gz", "forage_type"),
        ("spectra_coffee.csv.gz", "Coffee Type"),
    ],
)
def test_ordinary_tables_are_split_by_their_distinct_rows(name, target):
    table = read_table(DATA / name)
    problem = problem_of(table, target)
    assert list(problem.data.features) == list(table.drop(columns=target))
    assert len(set(problem.units.labels)) == len(table.drop(columns=target).drop_duplicates())


@pytest.mark.parametrize(
    "name",
    [
        lambda unit, _: [f"ewe {n}" for n in unit],
        lambda unit, _: (unit * 37) % 101 + 1000,
        lambda unit, row: [f"e{n}-{r}" for n, r in zip(unit, row, strict=True)],
        lambda unit, _: np.sin(unit * 1e3).round(3),
    ],
    ids=["words", "numbers", "stems", "a measurement of each"],
)
@pytest.mark.parametrize("has_classes", [True, False])
def test_a_column_that_fixes_the_target_is_the_group(rng, name, has_classes):
    unit = rng.permutation(np.repeat(np.arange(18), 7))
    y = rng.normal(size=18)[unit] + 0.03 * rng.normal(size=126)
    table = frame(rng.normal(size=(126, 4)), tag=name(unit, range(126)))
    problem = problem_of(table.assign(y=y > np.median(y) if has_classes else y))
    assert adjusted_rand_score(unit, problem.units.labels) == 1
    assert ("tag" in problem.data.features) == (table.tag.dtype.kind == "f")


def test_a_counter_needs_no_question_if_it_numbers_replicates(rng):
    table, sample = replicates(rng, n_copies=3)
    problem = problem_of(table.assign(tree=sample + 1, y=rng.normal(size=120)))
    assert adjusted_rand_score(sample, problem.units.labels) == 1
    assert "tree" not in problem.data.features


def test_a_dose_a_treatment_and_a_declared_column_stay_features(rng):
    level = rng.integers(0, 15, 150)
    table = frame(rng.normal(size=(150, 3)), y=np.sin(level / 3) + 0.05 * rng.normal(size=150))
    for column, options in [
        (level * 5, {}),
        ([f"t{n // 4}" for n in level], {}),
        (level * 7 % 15, {"numeric": "tag"}),
    ]:
        problem = problem_of(table.assign(tag=column), **options)
        assert (problem.units.held_out, "tag" in problem.data.features) == ("new samples", True)


def test_a_name_that_repeats_is_the_group_even_if_dropped(rng):
    table = frame(rng.normal(size=(120, 3)), name=[f"G{n // 3}" for n in range(120)])
    table["y"] = rng.normal(size=120)
    for options in {}, {"drop": "name"}:
        assert keeps_apart(validation_of(table, repeats=1, **options), table.name)
    remarks = table.assign(name=["fine"] * 60 + [f"lodged on day {n}" for n in range(60)])
    assert problem_of(remarks).units.held_out == "new samples"


@pytest.mark.parametrize("spell", [lambda n: n, "G{}".format])
def test_a_fields_rows_and_columns_do_not_rival_the_genotype(rng, spell):
    line, plot = np.concatenate([rng.permutation(60) for _ in range(3)]), np.arange(180)
    table = frame(rng.normal(size=(180, 2)), entry=[spell(n + 1) for n in line])
    table = table.assign(row=plot // 6 + 1, col=plot % 6 + 1, y=plot / 60 + rng.normal(size=180))
    units = problem_of(table).units
    assert (units.held_out, len(units.crossed)) == ("new values of 'entry'", 0)


def test_a_trials_environments(rng):
    table = field_trial(rng)
    site = pd.factorize(table["where"])[0]
    for variant, columns in [
        (table, ["where"]),
        (table.assign(where=(site * 5) % 8 + 11), ["where"]),
        (table.assign(where=[f"P{n % 4}" for n in site], then=2020 + site // 4), ["where", "then"]),
    ]:
        problem = problem_of(variant)
        assert (problem.units.held_out, problem.units.columns) == ("new environments", columns)
        assert adjusted_rand_score(site, problem.units.labels) == 1
        assert list(problem.data.features) == ["x0", "x1", "x2", "what"]


def test_sites_that_are_declared_as_categories_are_still_environments(rng):
    table = field_trial(rng, n_sites=4)
    table["where"] = table.groupby("where").y.transform("mean").rank(method="dense") * 10
    assert problem_of(table).units.held_out == "new samples"  # like doses
    assert problem_of(table, categorical="where").units.held_out == "new environments"


def test_two_categories_that_were_not_laid_out_are_no_trial(rng):
    region, job = rng.integers(0, 4, 600), rng.integers(0, 12, 600)
    table = frame(rng.normal(size=(600, 3)), y=region + rng.normal(size=600))
    table = table.assign(region=[f"r{n}" for n in region], job=[f"j{n}" for n in job])
    assert problem_of(table).units.held_out == "new samples"


@needs_data
def test_real_trials():
    for name in "maize_trials.csv.gz", "barley_traits.csv":
        problem = problem_of(DATA / name, "yield")
        table = read_table(DATA / name).dropna(subset="yield")
        assert problem.units.held_out == "new environments"
        assert (table.assign(unit=problem.units.labels).groupby("env").unit.nunique() == 1).all()


@pytest.mark.parametrize("form", [None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%Y%m%d"])
def test_a_drift_is_validated_forward(rng, form):
    table = walks(rng).sample(frac=1, random_state=0, ignore_index=True)
    written = table.assign(when=table.when.dt.strftime(form)) if form else table
    validation = validation_of(written)
    assert validation.problem.units.held_out == "later dates"
    assert "when" not in validation.problem.data.features
    for train, test in every_split(validation):
        assert table.when[train].max() < table.when[test].min()


def test_dates_without_a_drift(rng):
    table = walks(rng).assign(y=rng.normal(size=200))
    assert problem_of(table).units.held_out == "new samples"


def test_subjects_that_are_followed_in_time_are_new_and_later(rng):
    table = pd.concat([walks(rng, 30).assign(id=f"S{n}") for n in range(24)], ignore_index=True)
    validation = validation_of(table.assign(y=table.y + table.when.dt.day))
    assert keeps_apart(validation, table.id)
    assert all(table.when[a].max() < table.when[b].min() for a, b in every_split(validation))


@few
@given(seeds, st.booleans(), st.booleans())
def test_no_split_parts_a_group_or_a_copy(seed, is_grouped, has_classes):
    rng = np.random.default_rng(seed)
    source = rng.integers(0, 70, 100)
    y = rng.integers(0, 2, 100) if has_classes else rng.normal(size=100)
    table = frame(rng.normal(size=(70, 2))[source], y=y)
    options = {"group": "g"} if is_grouped else {}
    table = table.assign(g=source // 2) if is_grouped else table
    validation = validation_of(table, repeats=2, seed=seed, **options)
    assert keeps_apart(validation, source // 2 if is_grouped else source)
    assert np.bincount(np.concatenate([one.test for one in validation.outer])).tolist() == [2] * 100


def test_every_group_that_is_given_stays_on_one_side(rng):
    table = field_trial(rng).assign(block=lambda own: own["where"] + own["what"].str[-1])
    for names in ["where", "what"], ["block", "where"]:
        validation = validation_of(table, group=names, repeats=1)
        assert all(keeps_apart(validation, table[name]) for name in names)
        assert sorted(row for one in validation.outer for row in one.test) == list(range(192))


def test_one_group_cannot_be_held_out(rng):
    with pytest.raises(ValueError, match="'farm' has one value"):
        problem_of(walks(rng).assign(farm="ours"), group="farm")


def test_group_none(rng):
    table, _ = replicates(rng)
    assert len(set(problem_of(table, group="none").units.labels)) == len(table)
    assert problem_of(walks(rng), group="none").units.order == "random"
    with pytest.raises(ValueError, match="takes no other --group"):
        problem_of(table, group=["none", "x0"])


def test_hold_out_takes_each_value_in_turn(rng):
    table = field_trial(rng)
    validation = validation_of(table, hold_out="where")
    assert [set(table["where"][one.test]) for one in validation.outer] == [
        {f"P{n}"} for n in range(8)
    ]
    assert keeps_apart(validation, table["where"])
    assert keeps_apart(validation_of(table, hold_out="where", group="what"), table.what)
    halves = table.assign(half=table["where"] < "P4")  # one value is left to choose on
    assert keeps_apart(validation_of(halves, hold_out="half", group="where"), table["where"])
