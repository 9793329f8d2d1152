"""Errors of effects on topics that were fitted with the covariates, in a small corpus."""

import numpy as np
import pytest

import torchtopic as tt
from torchtopic.analysis import overfitting


@pytest.fixture(scope="module")
def noise():
    """Short documents with no topics, in which a fit can follow any covariate."""
    corpus = tt.datasets.make_corpus(120, 1, 400, 6, beta=1)
    corpus.metadata["unseen"] = np.random.default_rng(5).normal(size=120)
    return corpus


def errors(model, formula, corpus=None):
    return np.array([row.se[1:] for row in tt.standard_errors(model, corpus, formula=formula)])


def test_chance_differences_have_a_ratio_of_about_one(noise, monkeypatch):
    monkeypatch.setattr(overfitting, "MOST_REFITS", 3)
    formula, ratios = "~ a + b + c + d", {0: [], 10_000: []}
    for seed in range(3):
        data = dict(zip("abcd", np.random.default_rng(seed).normal(size=(4, 120)), strict=True))
        model = tt.DMR(6, seed=seed).fit(noise, formula, data=data)
        for ample, found in ratios.items():
            monkeypatch.setattr(overfitting, "AMPLE", ample)
            found += [row.coef[1:] / row.se[1:] for row in tt.standard_errors(model)]
    plain, widened = (np.square(own).mean() ** 0.5 for own in ratios.values())
    assert plain > 1.3
    assert 0.75 < widened < 1.25


def test_only_what_the_fit_saw_is_widened_and_a_loaded_model_agrees(noise, monkeypatch, tmp_path):
    monkeypatch.setattr(overfitting, "_factor", lambda *_: 2.0)
    model = tt.STM(3).fit(noise, prevalence="~ x")
    model.save(tmp_path / "model")
    found = errors(model, "~ x + unseen")
    np.testing.assert_allclose(errors(tt.load(tmp_path / "model"), "~ x + unseen", noise), found)
    monkeypatch.setattr(overfitting, "AMPLE", 0)
    np.testing.assert_allclose(found / errors(model, "~ x + unseen"), [[2, 1]] * 3, rtol=0.05)
