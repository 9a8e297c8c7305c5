"""What each column is taken for, and what is done inside the folds."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from gpusvm.features.encoder import TableEncoder
from gpusvm.search.replicates import find_units, split_units
from gpusvm.tables.giveaways import find_giveaways
from gpusvm.tables.joining import join_markers
from gpusvm.tables.model import Schema, TableModel
from gpusvm.tables.roles import assign_roles, named_columns

from .cases import DATA, needs_data
from .protocol import trial_of

rng = np.random.default_rng(0)
N = 120
TABLE = pd.DataFrame(
    {
        "name": [f"G{n}" for n in range(N)],
        "counter": np.arange(N) + 101,
        "Plot no.": rng.permutation(N) * 7,
        "biomass": rng.uniform(1, 3, N),
        "index": rng.uniform(0.3, 0.6, N),
        "seeds": rng.integers(100, 9999, N),
        "code": rng.integers(0, 3, N),
        "soil": rng.choice(["clay", "sand", None], N),
        "year": 2026,
        "remark": np.nan,
        "y": rng.normal(size=N),
    }
)


def test_roles():
    roles = [role.split()[0] for role in assign_roles(TABLE, "Y").roles.values()]
    assert roles == ["identifier"] * 3 + ["number"] * 4 + [
        "category",
        "constant",
        "empty",
        "target",
    ]
    changed = assign_roles(
        TABLE, "y", drop=["soil"], categorical=["code"], numeric=["counter"]
    ).roles
    assert [changed[name] for name in ("soil", "code", "counter")] == [
        "dropped",
        "category",
        "number",
    ]


def test_naming_several_columns():
    assert named_columns(TABLE, ["s*", "code..index", "year, Y"]) == [
        "seeds",
        "soil",
        "index",
        "seeds",
        "code",
        "year",
        "y",
    ]


def test_one_name_spelled_in_two_ways():
    def labels(*names):
        return assign_roles(
            pd.DataFrame({"x": TABLE.biomass[: len(names)], "y": names}), "y"
        ).target.tolist()

    assert labels("blé", "ble\u0301", "Red  wheat") == ["blé", "blé", "Red wheat"]
    assert labels("P1_11", "P11_1", "P111") == ["P1_11", "P11_1", "P111"]
    for other in "Red wheat.", "Red_wheat", "RED WHEAT", "Ｒed wheat":
        with pytest.warns(UserWarning, match="other spellings of 'Red wheat'"):
            assert labels("Red wheat", "Barley", other, "Red wheat")[2] == "Red wheat"


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (TABLE.biomass * TABLE["index"], "the product of 'biomass' and 'index'"),
        (TABLE.biomass / TABLE["index"], "the ratio of 'biomass' and 'index'"),
        (TABLE.seeds * 2.0 + 1, "'seeds' alone"),
        (pd.cut(TABLE.biomass, 3, labels=list("abc")).astype(str), "'biomass' alone"),
        (
            (TABLE.biomass * TABLE["index"] > 0.9).astype(str),
            "the product of 'biomass' and 'index'",
        ),
        (TABLE.soil.fillna("x") + "!", "'soil' alone"),
        (
            TABLE.soil.fillna("x") + (TABLE.code > 0).astype(str).to_numpy(),
            "'soil' and 'code' together",
        ),
        (TABLE.y, None),
        (pd.Series(np.arange(N) // 60).astype(str), None),
        (pd.Series(np.arange(N) < 2).astype(str), None),
    ],
)
def test_giveaways(target, cause):
    found = find_giveaways(assign_roles(TABLE, "y", categorical=["code"]).features, target)
    assert cause in " ".join(found) if cause else found == []


@needs_data
@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("wheat_traits.csv", "grain_yield_dt_ha"),
        ("dry_bean.csv", "Class"),
        ("wheat_seeds.csv", "variety"),
    ],
)
def test_real_tables_raise_no_alarm(name, target):
    data = assign_roles(pd.read_csv(DATA / name), target)
    assert find_giveaways(data.features, data.target) == []


def test_the_encoder_equals_scikit_learns_steps():
    features = assign_roles(TABLE, "y").features[["biomass", "seeds", "soil"]]
    features = features.assign(biomass=features.biomass.mask(TABLE.code == 1))
    features.loc[100:, "soil"] = "loam"  # which the training rows lack
    theirs = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), ["biomass", "seeds"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["soil"]),
    )
    schema, filled = Schema.of(features), features.fillna({"soil": "!"})
    X = schema.encode(features)
    np.testing.assert_allclose(
        TableEncoder(schema.categories).fit(X[:90]).transform(X),
        theirs.fit(filled[:90]).transform(filled),
    )


def test_groups_that_share_a_copy_are_joined():
    units = find_units(np.array([[1.0], [2], [2], [3], [4]]), np.zeros(5), [0, 0, 1, 1, 2])
    assert len(set(units[:4])) == 1 != len(set(units))
    with pytest.raises(ValueError, match="too few rows or groups"):
        split_units(np.zeros(5), units, 0)


def test_breaks_come_from_the_training_rows():
    import jenkspy

    trial = trial_of(TABLE, classes=3)
    assert trial.breaks == pytest.approx(
        jenkspy.jenks_breaks(TABLE.y[trial.train].tolist(), 3)[1:-1]
    )
    cut = trial_of(TABLE, thresholds=[TABLE.y[0]])
    assert cut.y.tolist() == np.where(TABLE.y <= TABLE.y[0], "low", "high").tolist()


def test_a_new_genotype_is_not_taken_for_a_known_one():
    schema = Schema.of(pd.DataFrame({"locus": ["AA", "Aa", "Bb", "clay"]}))
    echo = TableModel(SimpleNamespace(predict=np.ravel), schema, "y")
    with pytest.warns(UserWarning, match="unseen category.*'bb'"):
        assert echo.predict(pd.DataFrame({"Locus": ["Aa", "bb", "CLAY"]})).tolist() == [1, 4, 3]


def test_joining_markers():
    traits = pd.DataFrame({"line": ["a 1", "B", "c", "a 1"], "y": [1, 2, 3, 4]})
    markers = pd.DataFrame({"Line": ["b", "z", "A1"], "m": [20, 99, 10]})
    with pytest.warns(UserWarning, match="left out") as noted:
        joined, group = join_markers(traits, markers, None)
    assert (group, joined.m.to_dict()) == ("line", {0: 10, 1: 20, 3: 10})
    assert [str(one.message).partition("have ")[2] for one in noted] == [
        "no markers, and are left out: 'c'.",
        "no traits, and are left out: 'z'.",
    ]
    with pytest.raises(ValueError, match="more than one row for 'b'"):
        join_markers(traits, markers.iloc[[0, 0]], "line")
