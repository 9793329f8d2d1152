import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline

from torchtopic.data.design import Design
from torchtopic.data.levels import Levels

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
        ("~ (x + I(x+1))**9", "order n, from 1 to 6"),
        ("~ (" + "+".join(f"I(x+{n})" for n in range(64)) + ")**2", "2,080 terms.*fewer"),
        ("~ " + "+".join(f"s(x+{n}, 100)" for n in range(300)), "30,000 or more. Lower the df"),
        ("~ " + "abs(" * 201 + "x" + ")" * 201, "limit is 200 brackets"),
        ("~ I(" + "x+" * 300 + "x)", "limit is 200 brackets or operations"),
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
