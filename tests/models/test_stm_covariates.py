"""Covariates as users give them, in the fit and afterwards."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import torchtopic as tt
from torchtopic.data import folders

from .. import toy as toy_data


def fit(prevalence, table=None, **options):
    corpus = tt.Corpus.from_dataframe(toy_data.table() if table is None else table)
    return tt.STM(3).fit(corpus, prevalence=prevalence, **options)


def assert_near(first, second, within=1e-4):
    torch.testing.assert_close(first, second, rtol=0, atol=within)


@pytest.fixture(scope="module")
def model():
    return fit("~ g + s(x, 4)")


def test_an_empty_row_gets_the_prior_mean_of_its_level():
    table = toy_data.table()
    table.loc[1, "text"] = "the of"
    model = fit("~ g", table)
    at_b = torch.tensor([1.0, 1, 0], dtype=torch.float64) @ model.coefficients
    assert_near(model.doc_topic[1].cpu(), torch.cat([at_b, torch.zeros(1)]).softmax(0).float())
    best = model.doc_topic.argmax(1)
    assert best[1] == best[4] != best[2] == best[5]


def test_blank_rows_change_nothing():
    table = toy_data.table()
    padded = fit("~ g + x", table.reindex(range(-5, 60)))
    assert_near(padded.doc_topic[5:], fit("~ g + x").doc_topic)


@pytest.mark.parametrize("formula", ["~ {}", "~ s({})", "~ g * {}"])
def test_origin_and_unit_change_nothing(formula):
    table = toy_data.table()
    table = table.assign(day=pd.date_range("2020-01-01", periods=60), far=1e6 - 7.0 * table["x"])
    plain = fit(formula.format("x"), table)
    for column in ("day", "far"):
        assert_near(fit(formula.format(column), table).doc_topic, plain.doc_topic, 1e-3)


def test_coefficients_are_in_the_users_units():
    table = toy_data.table().assign(tens=lambda t: t["x"] / 10 + 5)
    ones, tens = (fit(f"~ {column}", table).coefficients for column in ("x", "tens"))
    assert_near(tens, torch.stack([ones[0] - 50 * ones[1], 10 * ones[1]]))


def test_a_matrix_and_a_table_stand_for_the_metadata(toy):
    wanted, texts, x = fit("~ x").doc_topic, toy_data.texts(), np.arange(60)[:, None]
    by_matrix = tt.STM(3).fit(texts, prevalence=x)
    by_table = tt.STM(3).fit(texts, prevalence="~ x", data=toy.metadata)
    batch = next(iter(toy.loader(60, prevalence=x)))
    for shares in (
        by_matrix.doc_topic,
        by_matrix.transform(texts, prevalence=x),
        by_matrix(batch),
        by_table.transform(texts, data=toy.metadata),
        by_table.transform(toy, prevalence="~x"),
        by_table(batch),
        by_table(batch.counts, data=toy.metadata),
    ):
        assert_near(shares, wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prevalence": "~ gap"}, "'gap'.* 2, 7"),
        ({"prevalence": "~ x + twice"}, "'x', 'twice'"),
        ({"prevalence": "~ id"}, "'id'.*60"),
        ({"prevalence": np.ones((59, 1))}, "59 rows .* 60 documents"),
        ({"prevalence": "~ x", "data": {"x": range(59)}}, "59 rows .* 60 documents"),
        ({"content": ["a"] * 59}, "59 rows .* 60 documents"),
        ({"content": ["a"] * 60}, "from 2 to 64 levels"),
        ({"prevalence": None, "data": {"x": range(60)}}, "nothing reads it"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
def test_unfit_covariates_are_named_and_leave_the_model_alone(toy, options, message):
    x = toy.metadata["x"]
    toy.metadata = toy.metadata.assign(
        gap=x.mask(x.isin([2, 7])), twice=2 * x, id="doc " + x.map(str)
    )
    model = tt.STM(3).fit(toy, prevalence="~ g", iters=2)
    before = model.transform(toy)
    with pytest.raises(ValueError, match=message):
        model.fit(toy, **options)
    assert torch.equal(model.transform(toy), before)


def test_a_row_is_scored_by_what_the_fit_learned(model, toy):
    assert_near(model.transform(toy), model.doc_topic)
    for rows in (slice(20), [1]):
        assert_near(model.transform(toy[rows]), model.doc_topic[rows])
        batch = next(iter(toy[rows].loader(20)))
        assert_near(model(batch), model.doc_topic[rows])


def test_far_values_give_shares(toy):
    shares = fit("~ x").transform(toy[:2], data={"x": [1e30, -1e9]})
    assert_near(shares.sum(1).cpu(), torch.ones(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs the columns 'g', 'x'"),
        ({"data": {"x": [0, 1, 2]}}, "'g'"),
        ({"data": {"g": ["a", "b ", "c"], "x": [0, 1, 2]}}, "'g'.*'b ' in rows 1.*'a', 'b', 'c'"),
        ({"data": {"g": list("bcz"), "x": [0, 1, 2]}}, "'z' in rows 2"),
        ({"prevalence": "~ g"}, "applies itself"),
        ({"data": {"g": list("abc"), "x": [0, 1, 2]}, "content": [0, 1, 0]}, "without content"),
    ],
)
def test_new_documents_need_the_fits_covariates(model, options, message):
    with pytest.raises(ValueError, match=message):
        model.transform(toy_data.texts()[:3], **options)


def test_a_saved_model_keeps_its_encodings(toy, tmp_path):
    toy.metadata["side"] = ["café", "天气"] * 30
    model = tt.STM(3, seed=[1, 2]).fit(toy, prevalence="~ g + s(x)", content="~ side")
    model.save(tmp_path)
    loaded = tt.load(tmp_path)
    assert torch.equal(loaded.transform(toy[7:9]), model.transform(toy[7:9]))
    assert torch.equal(loaded.draw_theta(toy), model.theta_draws)
    assert_near(model.replica(1).theta_draws, model.theta_draws[1])
    assert loaded.content_table().equals(model.content_table())
    with pytest.raises(ValueError, match="corpus=corpus"):
        loaded.draw_theta()


def test_a_state_dict_brings_its_encoding(model, toy):
    built = tt.STM(3).build(toy[:30], prevalence="~ g + s(x, 4)")
    built.load_state_dict(model.state_dict())
    assert torch.equal(built.transform(toy), model.transform(toy))
    with pytest.raises(ValueError, match="other covariates"):
        tt.STM(3).build(toy, prevalence="~ g").load_state_dict(model.state_dict())


@pytest.mark.parametrize("edit", ["~ I(open({!r}, 'w'))", "~ I(__import__('os').mkdir({!r}))"])
def test_an_edited_formula_runs_nothing(model, tmp_path, edit):
    model.save(tmp_path / "model")
    manifest, sentinel = tmp_path / "model/model.json", tmp_path / "ran"
    content = json.loads(manifest.read_text())
    content["covariates"]["design"]["formula"] = edit.format(str(sentinel))
    manifest.write_text(json.dumps({**content, "checksum": folders._signature(content)}))
    with pytest.raises(ValueError, match="stored design is damaged"):
        tt.load(tmp_path / "model")
    assert not sentinel.exists()


def test_data_that_shadows_the_metadata_is_asked_for_again(toy, tmp_path):
    other = toy.metadata.assign(g=list("bca") * 20)
    tt.STM(3).fit(toy, prevalence="~ g", data=other).save(tmp_path)
    with pytest.raises(ValueError, match="'g' from data="):
        tt.load(tmp_path).transform(toy)
    assert_near(tt.load(tmp_path).transform(toy, data=other), tt.load(tmp_path).doc_topic)


def test_a_far_origin_survives_the_loader(toy):
    x = 1.7e9 + np.arange(60)[:, None]
    model = tt.STM(3).fit(toy, prevalence=x)
    assert_near(model(next(iter(toy.loader(60, prevalence=x)))), model.doc_topic)


@pytest.mark.parametrize("options", [{"iters": 300}, {"batch_size": 4, "iters": 300}])
def test_coefficients_of_rare_levels_stay_finite(options):
    corpus = tt.datasets.make_corpus(300, 6, 300, 80)
    levels = [f"rare{row // 2}" if row < 30 else "common" for row in range(300)]
    model = tt.STM(6).fit(corpus, prevalence="~ v", data={"v": levels}, **options)
    assert model.coefficients.abs().max() < 10


def test_a_callers_modes_change_nothing(toy, monkeypatch):
    monkeypatch.setattr("torchtopic.inference.amortize.STEPS", 30)
    plain = tt.STM(3, refine_steps=0).fit(toy)
    with torch.inference_mode(), torch.autocast(plain.device.type, torch.bfloat16):
        shares = tt.STM(3, refine_steps=0).fit(toy).transform(toy)
    assert torch.equal(shares, plain.transform(toy))
