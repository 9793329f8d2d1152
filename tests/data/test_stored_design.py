"""What a design learned: applied to new rows, stored as JSON, and carried by a loader."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch

import torchtopic as tt
from torchtopic.data.design import Design
from torchtopic.data.levels import Levels

from .. import toy as toy_data
from .test_design import (
    ALL,
    DAYS,
    B,
    C,
    H,
    X,
    Z,
    close,
    learn,
    standard,
    table,
    through_json,
    with_cells,
)


def test_rows_go_by_position_and_stand_alone():
    data = table(unread=np.nan).set_axis(100 + 7 * np.arange(60)[::-1])
    design = learn("~ g * z + s(x) + poly(log(z), 2):h", data)
    whole = design.standard(table())
    for rows in (slice(20), slice(1, 2), slice(0), slice(None, None, -1)):
        close(design.standard(data.iloc[rows]), whole[rows])
    assert design.standard({"g": [], "h": [], "x": [], "z": []}).shape == (0, whole.shape[1])
    close(design.standard(table(g=pd.Categorical(data["g"], list("cqba")))), whole)
    with pytest.raises(ValueError, match="59 rows but the corpus has 60"):
        learn("~ x", data[:59])


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"g": ["a", "b ", "c"]}, "'g' .* 'b ' in rows 1, .* 'a', 'b', 'c'"),
        ({"g": ["b", "c", "z"]}, "'g' .* 'z' in rows 2"),
        ({"g": [0, 1, 2]}, "'g' .* 0, 1, 2 in rows"),
        ({"g": ["a", None, "c"]}, "'g' .* missing .* rows 1"),
        ({"x": ["0", "1", "2"]}, "'x' .* held numbers"),
        ({"x": DAYS[:3]}, "'x' .* held numbers"),
        ({"x": [None] * 3}, "'x' .* missing .* rows 0, 1, 2"),
        ({"day": X[:3]}, "'day' .* held dates"),
    ],
)
def test_new_rows_must_fit_what_was_learned(new, message):
    data = table(day=DAYS.sample(frac=1, random_state=0).to_numpy())
    design = learn("~ g + x + day", data)
    with pytest.raises(ValueError, match=message):
        design.standard(data[:3].assign(**new))
    with pytest.raises(ValueError, match="needs the column 'g'"):
        design.standard(data.drop(columns="g"))


def test_unused_rows_are_no_evidence():
    data = table(
        g=with_cells("abc" * 20, {0: "odd", 1: None}),
        x=with_cells(X, {2: "n.a.", 3: np.inf, 5: 1e6}),
        z=with_cells(Z, {4: 0}),
    )
    formula, used = "~ g + s(x) + log(z)", X > 6
    design = learn(formula, data, used)
    assert design == learn(formula, table()[used], None)
    found = design.standard(data, used)
    assert not found[:5].any()
    close(found[5:], design.standard(data[5:]))
    close(design.columns(data, torch.from_numpy(used))[0], design.centre)
    assert learn("~ 1", data, ~ALL).standard(data).shape == (60, 0)
    with pytest.raises(ValueError, match="no document has tokens"):
        learn("~ x", data, ~ALL)


def test_matrices():
    matrix = np.c_[1e9 + X, Z]
    design = through_json(learn(torch.from_numpy(matrix)))
    assert (design.formula, design.names, design.variables) == (None, ["x0", "x1"], [])
    close(design.standard(matrix), standard("~ x + z", table()))
    assert np.array_equal(design.columns(matrix), np.c_[1e9 + X, Z])
    assert learn(matrix[:, :0]).standard(matrix[:, :0]).shape == (60, 0)
    with pytest.raises(ValueError, match="1 columns, but had 2"):
        design.columns(matrix[:, :1])
    with pytest.raises(ValueError, match="'x0' .* the intercept is added for you"):
        learn(np.c_[ALL, X])
    with pytest.raises(ValueError, match="59 rows but the corpus has 60"):
        learn(matrix[1:])
    with pytest.raises(TypeError, match=r"\(D, 1\)"):
        learn(X)
    with pytest.raises(TypeError, match="DataFrame"):
        learn("~ x").columns(matrix)
    matrix[[2, 7], 1] = np.nan
    with pytest.raises(ValueError, match="'x1'.* rows 2, 7"):
        learn(matrix)
    used = ~np.isnan(matrix[:, 1])
    assert not learn(matrix, used=used).standard(matrix, used)[[2, 7]].any()
    assert np.isnan(matrix[2, 1])


def test_a_dataframe_of_numbers_is_matched_by_name():
    design = through_json(learn(table()[["z", "x"]]))
    assert design.names == ["z", "x"]
    for source in (table(), np.c_[Z, X]):
        close(design.columns(source), np.c_[Z, X])
    with pytest.raises(ValueError, match="needs the column 'z'"):
        design.columns(table().rename(columns={"z": "y"}))
    with pytest.raises(TypeError, match="formula can read the columns 'g', 'h'"):
        learn(table())


def test_copies_are_identical_and_nothing_changes_a_design():
    data = table(day=DAYS)
    design = learn("~ g * s(day, 4) + poly(z, 2) + h", data)
    expected = design.standard(data)
    for other in (through_json(design), copy.deepcopy(design), pickle.loads(pickle.dumps(design))):
        assert (other, hash(other)) == (design, hash(design))
        assert np.array_equal(other.standard(data), expected)
    assert design != learn(design.formula, data, X > 0)
    design.centre[:] = design.whitening[:] = 0
    design.levels["g"].reverse()
    design.to_json()["levels"]["g"].reverse()
    assert np.array_equal(design.standard(data), expected)
    with pytest.raises(AttributeError):
        design.name = "content"


@pytest.mark.parametrize(
    "edited",
    [
        "open(PATH, 'w')",
        "I(open(PATH, 'w'))",
        "{open(PATH, 'w')}",
        "I(__import__('pathlib').Path(PATH).touch())",
        "I(x.to_csv(PATH))",
        "I((x).to_csv(PATH))",
        "I(x.__class__)",
        "I((x).real)",
        "I((lambda: open(PATH, 'w'))())",
        "I([open(PATH, 'w') for x in x])",
        "I(x for x in x)",
        "I(f\"{open(PATH, 'w')}\")",
        "I((x := open(PATH, 'w')))",
        "I((x := 1))",
        "I(x[open(PATH, 'w')])",
        "I(`x`.to_csv(PATH))",
        "I(`x) + open(PATH, 'w') + I(x`)",
        "I('`' + open(PATH, 'w') + '`')",
        "`open`(PATH, 'w')",
        "I(`x`(x))",
        "I(x)(x)",
        "s(x, df=open(PATH, 'w'))",
        "C(x, open(PATH, 'w'))",
        "I(*x)",
        "s(x, **x)",
        "ｏpen(PATH, 'w')",
    ],
)
def test_an_edited_formula_runs_nothing(tmp_path, edited):
    formula = "~ " + edited.replace("PATH", repr(str(tmp_path / "ran")))
    with pytest.raises(ValueError, match="stored design is damaged"):
        Design.from_json(learn("~ x").to_json() | {"formula": formula})
    with pytest.raises(ValueError, match="prevalence"):
        learn(formula)
    assert not list(tmp_path.iterdir())


def test_code_as_a_columns_name_is_only_a_name(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    design = through_json(learn(f"~ g * I(`{code}`)", table(**{code: X})))
    close(design.columns(table(**{code: X}))[:, 2], X)
    assert not list(tmp_path.iterdir())


def test_damaged_json_is_refused():
    stored = learn("~ g + s(day, 4) + poly(z, 2)", table(day=DAYS)).to_json()
    spline, curve = stored["bases"][1:]
    edits = [{key: junk} for key in stored for junk in (None, [[1], 2], {"a": 1}, np.nan)]
    edits.remove({"formula": None})
    edits += [
        {"formula": "~ g + s(day, 5) + poly(z, 2)"},
        {"levels": {"g": ["a", "b", "b"]}},
        {"kinds": {"day": "dates", "z": "code"}},
        {"zones": {"day": "../Nowhere"}},
        {"bases": [None, spline | {"knots": spline["knots"][::-1]}, curve]},
        {"bases": [None, spline, curve | {"norms": [1, 0, 1]}]},
        {"centre": [np.inf] * 8},
        {"centre": ["1"] * 8},
        {"whitening": stored["whitening"][1:]},
    ]
    lacking = [{k: v for k, v in stored.items() if k != key} for key in stored]
    for damaged in [None, [], "x", *lacking, *(stored | edit for edit in edits)]:
        with pytest.raises(ValueError, match="stored design is damaged"):
            Design.from_json(damaged)


@pytest.mark.parametrize("covariate", ["my g", "~ my g", "~ `my g`", "~ C(`MY G`)"])
def test_levels_of_a_column(covariate):
    data = table(**{"my g": with_cells("abc" * 20, {1: None, 2: "odd"})})
    levels = Levels.learn("content", covariate, data, X > 2)
    assert levels == through_json(levels) == pickle.loads(pickle.dumps(levels))
    assert (levels.column, levels.labels) == ("my g", ["a", "b", "c"])
    assert levels.numbers(data, X > 2).tolist() == [0, 0, 0] + [0, 1, 2] * 19
    assert levels.numbers(["c"]).tolist() == [2]
    assert levels.numbers([]).dtype == np.int64
    with pytest.raises(ValueError, match="'my g' of content has 'b ' in rows 1"):
        levels.numbers(["a", "b "])


@pytest.mark.parametrize(
    "labels", [H, H * 2.5, torch.from_numpy(H * 1), DAYS[H * 1], np.where(H, "2", "1").tolist()]
)
def test_levels_of_a_sequence(labels):
    levels = through_json(Levels.learn("content", labels, None, ALL))
    assert levels.column is None
    assert np.array_equal(levels.numbers(labels), H)
    with pytest.raises(TypeError, match="sequence"):
        levels.numbers(table())


def test_unfit_levels_are_refused():
    for covariate, message in [
        (["a"] * 60, "2 to 64 levels .* got 1"),
        (list("ab"), "2 rows but the corpus has 60"),
        ("~ g + h", "one column"),
        ("party", "needs the column 'party'"),
        (with_cells(H, {3: None}), "rows 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            Levels.learn("content", covariate, table(), ALL)
    with pytest.raises(ValueError, match="got 65"):
        Levels.learn("content", range(65), None, None)
    for damaged in [None, {"name": "content", "column": None, "labels": ["a", ["b"]]}]:
        with pytest.raises(ValueError, match="levels"):
            Levels.from_json(damaged)


def test_a_loader_takes_a_formula_and_carries_metadata():
    documents = with_cells(toy_data.documents(), {1: []})
    corpus = tt.Corpus.from_documents(documents, table(x=with_cells(X, {1: np.nan})))
    expected = np.c_[B, C, X]
    expected[1] = expected[X != 1].mean(0)
    for batch in corpus.loader(25, "~ g + x", shuffle=True):
        assert batch.covariates.dtype == torch.float32
        close(batch.covariates, expected[batch.rows], 1e-5)
        pd.testing.assert_frame_equal(batch.to("cpu").metadata, corpus.metadata.iloc[batch.rows])
    assert next(iter(tt.Corpus.from_documents(documents).loader(8))).metadata is None
