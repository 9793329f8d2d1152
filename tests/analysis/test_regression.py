"""Regressions on fixed shares, against statsmodels, and Rubin's rules by hand."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import torch
from scipy import stats

import torchtopic as tt
from torchtopic.analysis.question import Question

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "g": RNG.choice(list("abc"), 200),
        "x": 1990 + 10 * RNG.normal(size=200),
        "school": RNG.integers(15, size=200),
        "w": RNG.uniform(0.2, 3, 200),
    }
)
SHARES = RNG.dirichlet([0.3, 1, 2], 200)
X = sm.add_constant(np.column_stack([TABLE["g"] == "b", TABLE["g"] == "c", TABLE["x"]]))
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": TABLE["school"]}}


def effect(shares=SHARES, **options):
    return tt.estimate_effect(shares, formula="~ g + x", data=TABLE, **options)


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({}, lambda y: sm.OLS(y, X).fit()),
        ({"cluster": "school"}, lambda y: sm.OLS(y, X).fit(**CLUSTERED, use_t=True)),
        (
            {"cluster": TABLE["school"], "weights": "w"},
            lambda y: sm.WLS(y, X, TABLE["w"]).fit(**CLUSTERED, use_t=True),
        ),
        (
            {"link": "logit"},
            lambda y: sm.GLM(y, X, sm.families.Binomial()).fit(cov_type="HC0", use_t=True),
        ),
        (
            {"link": "logit", "cluster": "school"},
            lambda y: sm.GLM(y, X, sm.families.Binomial()).fit(**CLUSTERED, use_t=True),
        ),
    ],
)
def test_fixed_shares_agree_with_statsmodels(options, peer):
    for row, y in zip(effect(level=0.9, **options), SHARES.T, strict=True):
        wanted = peer(y)
        assert row.feature_names == ["intercept", "g[b]", "g[c]", "x"]
        np.testing.assert_allclose([row.coef, row.se], [wanted.params, wanted.bse], rtol=1e-5)
        np.testing.assert_allclose([row.ci_low, row.ci_high], wanted.conf_int(0.1).T, rtol=1e-4)
        np.testing.assert_allclose(row.pvalue, wanted.pvalues, rtol=1e-4)


def test_weights_alone_take_the_robust_error():
    wanted = sm.WLS(SHARES[:, 0], X, TABLE["w"]).fit(cov_type="HC1").bse
    np.testing.assert_allclose(effect(weights=7 * TABLE["w"])[0].se, wanted)


@pytest.mark.parametrize(
    ("held", "options"),
    [
        (10, {"cluster": np.arange(300) // 10}),
        (20, {"cluster": np.arange(300) // 10, "link": "logit"}),
        (150, {"cluster": np.arange(300) // 10}),
        (1, {"cluster": np.arange(300) // 10}),
        (3, {"link": "logit"}),
        (150, {"weights": np.exp(2 * RNG.normal(size=300))}),
    ],
)
def test_a_level_that_few_hold_is_not_called_significant(held, options):
    """Each of 1,000 columns is one more data set with no effect."""
    rng, level = np.random.default_rng(0), (np.arange(300) < held)[:, None]
    logits = rng.normal(size=(300, 1000))
    logits += ("cluster" in options) * 0.7 * rng.normal(size=(30, 1000)).repeat(10, 0)
    question = Question.of(np.ones(300, bool), 1000, None, level, robust=True, **options)
    pooled = question.pooled([torch.tensor(logits - 1).sigmoid()], torch.device("cpu"))
    estimate, error, freedom = pooled.contrasts(question.design.in_units[None, 1:])
    assert 0.015 < (abs(estimate) > stats.t.ppf(0.975, freedom) * error).mean() < 0.07


def test_a_sum_of_topics_is_one_outcome():
    found = effect(topics=[1, [0, 2]])
    assert found.to_frame()["topic"].unique().tolist() == [1, "0+2"]
    np.testing.assert_allclose(found[1].coef[1:], -found[0].coef[1:])
    np.testing.assert_allclose(found[1].se, found[0].se)


def test_draws_are_pooled_by_rubins_rules(monkeypatch):
    monkeypatch.setattr("torchtopic.inference.regression.CELLS", 24_000)  # two draws at a time
    draws = SHARES + 0.1 * RNG.normal(size=(5, 200, 3))
    fits = [sm.OLS(draw[:, 0], X).fit() for draw in draws]
    between = 1.2 * np.var([fit.params for fit in fits], 0, ddof=1)
    total = np.mean([fit.bse**2 for fit in fits], 0) + between
    freedom = 1 / ((between / total) ** 2 / 4 + 199 / (197 * 196 * (1 - between / total)))
    row = effect(draws)[0]
    np.testing.assert_allclose(row.coef, np.mean([fit.params for fit in fits], 0))
    np.testing.assert_allclose(row.ci_high - row.coef, stats.t.ppf(0.975, freedom) * total**0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": [1] * 200}, "two or more"),
        ({"cluster": [None, *range(199)]}, "cluster.* 0"),
        ({"cluster": "town"}, "'town'"),
        ({"weights": [1] * 199}, "199 rows"),
        ({"weights": [1, -1] * 100}, "rows 1, 3"),
        ({"topics": [3]}, "at most 2"),
        ({"topics": [[1, 1]]}, "twice"),
        ({"link": "probit"}, "link must be"),
        ({"level": 95}, "level"),
        ({"X": X}, "not both"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        effect(**options)
