import copy
import datetime
import json
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.interpolate import BSpline

import torchtopic as tt
from torchtopic.data.design import Design
from torchtopic.data.levels import Levels

from .. import toy as toy_data

X = np.arange(60.0)
Z = np.random.default_rng(0).uniform(1, 2, 60)
A, B, C = (np.arange(60) % 3 == level for level in range(3))
H = np.arange(60) % 2 == 1
DAYS = pd.Series(pd.date_range("2021-03-01", periods=60))  # across a change to summer time
ALL = np.ones(60, bool)


def table(**more):
    return pd.DataFrame({"g": list("abc") * 20, "h": list("uv") * 30, "x": X, "z": Z} | more)


def learn(covariates, data=None, used=ALL):
    return Design.learn("prevalence", covariates, table() if data is None else data, used)


def standard(covariates, data):
    return learn(covariates, data).standard(data)


def close(found, expected, within=1e-10):
    np.testing.assert_allclose(found, expected, rtol=0, atol=within)


def with_cells(values, cells):
    return [cells.get(row, value) for row, value in enumerate(values)]


def through_json(learned):
    return type(learned).from_json(json.loads(json.dumps(learned.to_json(), allow_nan=False)))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("~ 1", {}),
        ("x", {"x": X}),
        ("~ 1 + g +\n x", {"g[b]": B, "g[c]": C, "x": X}),
        ("~ g * x", {"g[b]": B, "g[c]": C, "x": X, "g[b]:x": B * X, "g[c]:x": C * X}),
        ("~ h:x", {"h[u]:x": ~H * X, "h[v]:x": H * X}),
        ("~ h:x + h", {"h[v]": H, "h[u]:x": ~H * X, "h[v]:x": H * X}),
        ("~ g*h", {"g[b]": B, "g[c]": C, "h[v]": H, "g[b]:h[v]": B & H, "g[c]:h[v]": C & H}),
        ("~ (x + z)^2", {"x": X, "z": Z, "x:z": X * Z}),
        ("~ x*z - x:z", {"x": X, "z": Z}),
        ("~ I(x^2) + I(-x / z + 1e-1)", {"I(x ** 2)": X**2, "I(-x / z + 0.1)": -X / Z + 0.1}),
        ("~ log(z) + log1p(x)", {"log(z)": np.log(Z), "log1p(x)": np.log1p(X)}),
        (
            "~ sqrt (abs(x - 9)) + exp(z)",
            {"sqrt(abs(x - 9))": abs(X - 9) ** 0.5, "exp(z)": np.e**Z},
        ),
    ],
)
def test_columns_are_those_built_by_hand(formula, expected):
    design = learn(formula)
    assert (design.formula, design.names) == (formula, list(expected))
    close(design.columns(table()), np.array(list(expected.values()), float).reshape(-1, 60).T)
    assert through_json(design) == design


@pytest.mark.parametrize("formula", ["~ g:h", "~ g * s(x, 4) + poly(z, 3)", "~ g * h * x"])
def test_standard_is_white(formula):
    design = learn(formula)
    found = design.standard(table())
    close(found, (design.columns(table()) - design.centre) @ design.whitening)
    close(found.mean(0), 0)
    close(found.T @ found / 60, np.eye(len(design.names)))


def test_whitening_spans_blocks_of_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"h": rng.random(40_000) < 0.3, "x": 1e9 + rng.uniform(0, 60, 40_000)})
    found = learn("~ h * x", data, None).standard(data)
    close(found.T @ found / 40_000, np.eye(3), 1e-7)  # 1e9 is held to about 1e-7
    with pytest.raises(ValueError, match="cannot tell apart"):
        learn("~ h * x + h:y", data.assign(y=data["x"] / 3), None)


@pytest.mark.parametrize("formula", ["~ x", "~ g * x", "~ x * z", "~ g * s(x, 4)", "~ poly(x, 3)"])
@pytest.mark.parametrize(("origin", "unit"), [(1e9, 1), (1990, 1), (0, 1e-12), (-5e20, 1e15)])
def test_origin_and_unit_do_not_matter(formula, origin, unit):
    close(standard(formula, table(x=origin + unit * X)), standard(formula, table()), 1e-6)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units_do_not_overflow(unit):
    close(standard("~ g * x", table(x=unit * X)), standard("~ g * x", table()))


@pytest.mark.parametrize(
    ("values", "formula", "levels"),
    [
        (H, "~ k", [False, True]),
        (pd.array(H, "boolean"), "~ k", [False, True]),
        (pd.Categorical(np.where(H, "a", "z"), ["never", "z", "a"]), "~ k", ["z", "a"]),
        (pd.Categorical(np.where(H, 1, 7), [7, 1]), "~ k", [7, 1]),
        (pd.cut(H * 1, [-1, 0, 1]), "~ k", ["(-1, 0]", "(0, 1]"]),
        (np.where(H, 10.0, 9.5), "~ C(k)", [9.5, 10]),
        (np.where(H, "010", "007"), "~ factor(k)", ["007", "010"]),
        (np.where(H, "25-34", "18-24"), "~ k", ["18-24", "25-34"]),
        (DAYS[H * 1].to_numpy(), "~ C(k)", ["2021-03-01", "2021-03-02"]),
    ],
)
def test_factors(values, formula, levels):
    design = through_json(learn(formula, table(k=values)))
    assert (design.levels, design.names) == ({"k": levels}, [f"k[{levels[1]}]"])
    close(design.columns(table(k=values))[:, 0], H)


@pytest.mark.parametrize(
    "values", [pd.array(range(60), "Int64"), X.astype(object), list(map(Decimal, X))]
)
def test_numbers_in_other_types_are_numbers(values):
    close(learn("~ x", table(x=values)).columns(table(x=values))[:, 0], X)


@pytest.mark.parametrize(
    "column",
    [
        *["s", "C", "log", "class", "in", "None", "df", "v1", "pid.rep", "2020vote", "किताब"],
        *["`my year`", "`a:b + c~`", "`it's (x)`", "`1`", "`a\\`", "`{x}`"],
    ],
)
def test_awkward_column_names(column):
    plain = column.strip("`")
    data = table().rename(columns={"x": plain})
    design = through_json(learn(f"~ {column} + z", data))
    assert design.names == design.variables == [plain, "z"]
    curve = f"~ s({column}, df=4) + log(z)"
    close(standard(curve, data), standard("~ s(x, 4) + log(z)", table()))


def test_names_match_apart_from_case_and_outer_spaces():
    design = learn("~ YEAR", table(**{"Year ": X}))
    assert design.variables == ["Year "]
    close(through_json(design).columns({"year": [3]}), [[3]])
    with pytest.raises(ValueError, match="several: 'Year', 'YEAR'"):
        learn("~ year", table(Year=X, YEAR=Z))
    with pytest.raises(ValueError, match="'x', 'X', but only one"):
        learn("~ x + X", table(X=Z)).columns(table())


@pytest.mark.parametrize(("formula", "df"), [("~ s(z)", 10), ("~ s(z, 3)", 3), ("~ s(z, df=6)", 6)])
def test_splines_are_scipys(formula, df):
    inner = np.quantile(Z, np.arange(1, df - 2) / (df - 2))
    knots = np.r_[[Z.min()] * 4, inner, [Z.max()] * 4]
    design = learn(formula)
    close(design.columns(table()), BSpline.design_matrix(Z, knots, 3).toarray()[:, 1:])
    close(design.columns({"z": [-1e9, 1e9]}), design.columns({"z": [Z.min(), Z.max()]}))


@pytest.mark.parametrize(
    "values", [X % 2, X % 3, X % 4, X % 11, np.maximum(X, 45), np.clip(X, 25, 32), 2 ** (X // 5)]
)
def test_splines_cope_with_ties(values):
    found = standard("~ s(x)", table(x=values))
    close(found.T @ found / 60, np.eye(min(10, len(set(values)) - 1)), 1e-8)


def test_polynomials_are_orthonormal_powers():
    expected = np.linalg.qr(np.vander(X, 4, increasing=True))[0][:, 1:]
    close(learn("~ poly(x, 3)").columns(table()), expected * np.sign(expected[-1]))


@pytest.mark.parametrize(
    "days",
    [
        DAYS.dt.as_unit("s"),
        DAYS.dt.as_unit("ns"),
        DAYS.dt.tz_localize("Europe/Berlin"),
        DAYS.dt.tz_localize(datetime.timezone(datetime.timedelta(hours=-5))),
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        DAYS.dt.to_period("D").astype(object),
        DAYS.astype("timestamp[ms][pyarrow]"),
        DAYS.astype("timestamp[ms][pyarrow]").dt.tz_localize("Europe/Berlin"),
        DAYS.dt.date.astype("date32[pyarrow]"),
        DAYS.dt.strftime("%Y-%m-%d"),
        DAYS.dt.strftime("%Y-%m-%dT08:30:00Z"),
        [datetime.date(1500, 1, 1) + datetime.timedelta(n) for n in range(60)],
    ],
)
def test_consecutive_days_are_whole_numbers(days):
    data = table(day=days)
    design = through_json(learn("~ day", data))
    assert design.names == ["day (per day)"]
    close(design.columns(data)[:, 0], X)
    close(standard("~ s(day)", data), standard("~ s(x)", data))


def test_dates_keep_their_meaning():
    berlin = DAYS.dt.tz_localize("Europe/Berlin")
    design = learn("~ day", table(day=berlin))
    for days in (berlin.dt.tz_convert("Asia/Tokyo"), berlin.astype(str), DAYS.dt.date):
        close(design.columns({"day": days[50:]})[:, 0], X[50:])
    data = table(start=DAYS, end=DAYS + pd.to_timedelta(5 + X % 7, "D"))
    close(learn("~ I(end - start)", data).columns(data)[:, 0], 5 + X % 7)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (with_cells(map(str, X), {4: "n.a."}), "numbers but is text: rows 4 hold 'n.a.'"),
        (with_cells(X % 2, {4: "?", 5: "-"}), "numbers but is text: rows 4, 5 "),
        ([f"{n % 9},5" for n in range(60)], "numbers but is text: .* '0,5'"),
        ([f"{n % 9}%" for n in range(60)], "numbers but is text"),
        ([str(n % 9) for n in range(60)], "numbers but is text"),
        (with_cells(DAYS.astype(str), {7: "2021-02-30"}), "dates, but rows 7 hold '2021-02-30'"),
        *[
            (DAYS.dt.strftime(form), "looks like dates")
            for form in ["%d/%m/%Y", "%d.%m.%y", "%B %d, %Y", "%d-%b-%y", "%Y-%m", "%a %b %d %Y"]
        ],
        (DAYS - DAYS[0], "must hold numbers, dates or text"),
    ],
)
def test_misread_columns_do_not_become_factors(values, message):
    data = pd.concat([table(k=values)] * 2)
    for formula in ("~ k", "~ s(k)"):
        with pytest.raises(ValueError, match=rf"'k' .*{message}.*C\(k\)"):
            learn(formula, data[:60])
    assert learn("~ C(k)", data, None).levels


@pytest.mark.parametrize("cell", ["b ", "B", "NA", "#N/A"])
def test_a_doubtful_level_must_be_insisted_on(cell):
    data = table(g=with_cells("abc" * 20, {1: cell}))
    for kind in (Design, Levels):
        with pytest.raises(ValueError, match=rf"'g' .*'{cell}'.* C\(g\)"):
            kind.learn("prevalence", "~ g", data, None)
    assert cell in learn("~ C(g)", data).levels["g"]
    assert cell in Levels.learn("content", "C(g)", data, None).labels


@pytest.mark.parametrize(
    ("formula", "more", "message"),
    [
        ("~ x", {"x": with_cells(X, {2: np.nan, 7: np.inf})}, "'x' .* rows 2, 7"),
        ("~ g", {"g": with_cells("abc" * 20, {2: None, 7: " "})}, "'g' .* rows 2, 7"),
        ("~ s(d)", {"d": with_cells(DAYS, {2: pd.NaT})}, "'d' .* rows 2"),
        ("~ log(x)", {}, r"log\(x\) .* rows 0\."),
        ("~ s(sqrt(x - 2))", {}, "rows 0, 1"),
        ("~ I(x * 9**9**9)", {}, "undefined or infinite"),
        ("~ x:k", {"x": X * 1e200, "k": Z * 1e200}, "'x:k'.* rows 1, 2"),
        ("~ x + z + x2", {"x2": 2 * X}, "effects of 'x', 'x2':"),
        ("~ x + x2", {"x2": X / 7 + 1e12}, "effects of 'x', 'x2':"),
        ("~ z + z2", {"z2": Z.astype(np.float32)}, "effects of 'z', 'z2':"),
        ("~ g + k", {"k": list("pqq") * 20}, "effects of 'g', 'k':"),
        ("~ x + s(x)", {}, "effects of 'x':"),
        ("~ c + x", {"c": 1}, "'c' .* constant"),
        ("~ c + x", {"c": "k"}, "'c' .* constant"),
        ("~ c", {"c": np.where(H, 0.3, 0.1 + 0.2)}, "'c' .* constant"),
        ("~ s(c)", {"c": 0}, r"s\(c\) .* constant"),
        ("~ id", {"id": [f"doc{n}" for n in range(60)]}, "'id' .* 60 levels in 60 rows"),
        ("~ g * k", {"k": H & ~C}, "interaction of 'g', 'k'"),
        ("~ g * k", {"k": H | A}, "effects of .*'k'.*combination of levels"),
        ("~ g * h * s(x)", {}, "65 columns .* 60 rows"),
        ("~ s(k, 5)", {"k": X % 4}, "4 distinct values .* at most 3"),
        ("~ s(g)", {}, "'g' .* holds text"),
        ("~ my year", {"my year": X}, "'my'.*backticks"),
        ("~ C(k) * s(x, 59) * g", {"k": X % 30}, "at most 2,000 columns"),
    ],
)
def test_unfit_covariates_are_named(formula, more, message):
    with pytest.raises(ValueError, match=message):
        learn(formula, table(**more))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("z ~ x", "left-hand side"),
        *[(formula, "intercept") for formula in ["~ x - 1", "~ 0 + x", "~ -1 + x", "0"]],
        *[(formula, "empty") for formula in ["", " ~ "]],
        *[(f, "brackets") for f in ["~ x +", "~ (x", "~ x)", "~ x z", "~ s(x", "~ x, z", "~ 2"]],
        ("~ x**2", r"I\(x\*\*2\)"),
        ("~ x - z", r"I\(a - b\)"),
        ("~ x / z", r"I\(a / b\)"),
        ("~ 9**9**9", "order n"),
        ("~ (x + z)**999999999", "order n"),
        ("~ (" + "+".join(f"I(x+{n})" for n in range(40)) + ")**6", "products"),
        ("~ " + "*".join(f"I(x+{n})" for n in range(40)), "products"),
        ("~ " + ":".join(f"I(x+{n})" for n in range(40)), "at most 6 factors"),
        ("~ " + "x + " * 2000 + "x", "5,000 characters"),
        ("~ I(" + "-" * 4000 + "x)", "too deeply"),
        ("~ I(x + " + "9" * 400 + ")", "too large"),
        *[(f"~ s(x, {df})", "df from 1") for df in ["df=10**9", "0", "2.5", "z", "3, 4", "k=3"]],
        ("~ s(1, x)", "df from 1"),
        ("~ poly(x)", "degree from 1"),
        ("~ C(x + 1)", "one column"),
        ("~ log(s(x))", "may hold only"),
        ("~ log(x, 2)", "may hold only"),
        ("~ np.log(x)", "'np.log' is none of the transforms"),
        ("~ 2:x", "holds no column"),
        ("~ X_OF_CALLER", "needs the column"),
    ],
    ids=lambda value: value[:30],
)
def test_unfit_formulas_are_refused(formula, message):
    with pytest.raises(ValueError, match=f"prevalence.*{message}"):
        learn(formula)


def test_a_long_sum_is_read():
    data = pd.DataFrame(np.random.default_rng(0).random((700, 600))).add_prefix("x")
    assert learn(" + ".join(data), data, None).names == list(data)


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
