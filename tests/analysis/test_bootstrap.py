import numpy as np
import pytest
import torch

import torchtopic as tt
from torchtopic.analysis import bootstrap
from torchtopic.models import MODELS

from .. import planted
from .. import toy as toy_data


@pytest.fixture(scope="module")
def corpus():
    return tt.datasets.make_corpus(300, 3, 200, 25)


def boot(model, n_boot=20, **options):
    return tt.standard_errors(model, method="bootstrap", n_boot=n_boot, **options)


@pytest.mark.parametrize("name", ["lda", "ctm"])
def test_multiplicities_agree_with_literal_resamples(corpus, name):
    model, options = MODELS[name](3).fit(corpus), {"formula": "~ treatment + x"}
    weighted = boot(model, 30, **options).to_frame()
    literal = boot(model, 30, refit=lambda rows: MODELS[name](3).fit(corpus[rows]), **options)
    np.testing.assert_allclose(weighted["std_error"], literal.to_frame()["std_error"], rtol=0.15)
    composed = tt.standard_errors(model, **options).to_frame()
    np.testing.assert_allclose(weighted["estimate"], composed["estimate"], atol=0.01)
    assert (weighted["std_error"] / composed["std_error"]).mean() == pytest.approx(1, abs=0.2)


def test_a_multiplicity_is_a_copy_for_em(corpus):
    model, times = tt.STM(3, init="random").fit(corpus, prevalence="~ x"), np.arange(300) % 3
    topics, _ = model._resampled(corpus, torch.tensor(times[None]).int(), [0])
    literal = tt.STM(3).fit(corpus[np.repeat(np.arange(300), times)], prevalence="~ x")
    assert planted.matched(topics[0, 0].cpu().numpy(), literal)[1].max() < 0.005


def test_chunks_change_nothing(corpus, monkeypatch):
    model = tt.LDA(3).fit(corpus)
    whole = boot(model, 5, formula="~ x").to_frame()
    monkeypatch.setattr(bootstrap, "room_for", lambda *_: 2)
    np.testing.assert_allclose(
        boot(model, 5, formula="~ x").to_frame()["std_error"], whole["std_error"]
    )


def test_whole_clusters_are_resampled(corpus):
    resamples, school = [], np.arange(300) % 10

    def refit(rows):
        resamples.append(np.bincount(rows, minlength=300).reshape(30, 10))
        return model.__class__(3).fit(corpus[rows])

    model = tt.NMF(3).fit(corpus)
    boot(model, 3, of="prevalence", cluster=school, refit=refit)
    assert all((times == times[0]).all() and times[0].sum() == 10 for times in resamples)


@pytest.mark.filterwarnings("ignore:The corpus lacks these key", "ignore:The topics .* hold")
@pytest.mark.parametrize("name", MODELS)
def test_every_model_gives_top_words_and_quality(corpus, name):
    model = toy_data.maker(name)(3).fit(toy_data.with_texts(corpus))
    for row, words in zip(boot(model, 6, of="top_words", topn=5), model.top_words(5), strict=True):
        assert [word for word, *_ in row.words] == words
        assert (
            name in ("lsa", "lca", "embeddinglda", "top2vec")
            or row.words[0][1] == 1 > row.words[0][2] > 0.5
        )
    quality = boot(model, 3, of="quality").to_frame()
    np.testing.assert_allclose(quality.query("term == 'coherence'")["estimate"], model.coherence())


def test_a_word_in_no_refit_keeps_an_interval(corpus):
    model = tt.CTM(3).fit(corpus)
    word = model.top_words()[0][4]
    others = [column for column, own in enumerate(corpus.vocabulary) if own != word]
    less = tt.Corpus.from_counts(corpus.counts[:, others], np.array(corpus.vocabulary)[others])
    found = boot(model, 10, of="top_words", refit=lambda rows: tt.CTM(3).fit(less[rows]))
    assert found[0].words[4] == (word, 0, pytest.approx(0), pytest.approx(0.2775, abs=1e-4))
    assert len(found.plot()) == 3


def test_topics_that_do_not_recur_get_no_error():
    noise = np.random.default_rng(0).poisson(0.2, (100, 150))
    corpus = tt.Corpus.from_counts(noise, [f"w{i}" for i in range(150)], {"x": range(100)})
    table = boot(tt.LDA(4).fit(corpus, iters=100), formula="~ x").to_frame()
    assert not table["reliable"].any()
    assert table[["std_error", "lower", "upper", "p_value"]].isna().all(axis=None)
    assert table["alignment_quality"].max() < 0.5
    assert table["estimate"].notna().all()


def test_a_resample_without_a_rare_level_serves_the_other_terms(corpus):
    model, x = tt.CTM(3).fit(corpus), np.column_stack([corpus.metadata["x"], np.eye(300, 12)])
    ratio = boot(model, X=x)[0].se / tt.standard_errors(model, X=x)[0].se
    assert 0.8 < ratio.min() < ratio.max() < 1.4


def test_lsas_signs_are_matched(corpus):
    model = tt.LSA(3).fit(corpus)

    def flipped(rows):
        again = tt.LSA(3).fit(corpus[rows])
        if rows.sum() % 2:
            topics, again.shares = -again._topics(), -again.shares
            again._topics = lambda: topics
        return again

    errors = [boot(model, 8, formula="~ x", refit=refit)[0].se for refit in (None, flipped)]
    np.testing.assert_allclose(*errors, rtol=0.01)


def test_a_loaded_model_resamples_only_its_own_corpus(corpus, tmp_path):
    tt.STM(3).fit(corpus, prevalence="~ x", content="treatment").save(tmp_path)
    assert boot(tt.load(tmp_path), 3, corpus=corpus).to_frame()["reliable"].all()
    with pytest.raises(ValueError, match="was fitted on"):
        boot(tt.load(tmp_path), 3, corpus=corpus[:100])


def test_shuffled_rows_of_equal_length_are_not_the_corpus(toy):
    with pytest.raises(ValueError, match="in their order"):
        boot(tt.LDA(3).fit(toy), corpus=toy[::-1], formula="~ g")
