"""Ordinary mistakes get a message that names the cause."""

import numpy as np
import pytest

import torchtopic as tt

from . import toy as toy_data

TABLE = toy_data.table()
BACKWARDS = TABLE.iloc[::-1]
MISTAKES = {
    "another order": lambda m, c: tt.standard_errors(m, formula="~ x", data=BACKWARDS),
    "has the texts": lambda m, c: tt.Corpus.from_texts(TABLE["text"], BACKWARDS),
    "LDA.fit takes no 'prevalence'.*STM": lambda m, c: tt.LDA(2).fit(c, prevalence="~ x"),
    "STM.fit takes 'prevalence'.*by name": lambda m, c: tt.STM(2).fit(c, "~ x"),
    "takes no 'clusters'": lambda m, c: tt.predicted_prevalence(
        m, at={"x": None}, formula="~ x", clusters="g"
    ),
    "n_boot must": lambda m, c: tt.standard_errors(m, formula="~ x", n_boot="many"),
    "one value a document": lambda m, c: tt.standard_errors(m, formula="~ x", cluster=np.eye(60)),
    "Matplotlib axes": lambda m, c: tt.plot_topics(m, 5),
    "terms is empty": lambda m, c: tt.standard_errors(m, formula="~ x").plot(terms=[]),
    "metrics is empty": lambda m, c: tt.select_k_topics(c, metrics=[]),
    "time must": lambda m, c: tt.write_report(m, c, "report.html", time=np.arange(60)),
    "path must": lambda m, c: tt.Corpus.prepare(None, "corpus"),
    "no file or folder": lambda m, c: tt.Corpus.prepare(["absent.csv"], "corpus"),
    "gensim corpus": lambda m, c: tt.Corpus.from_gensim(None, {}),
    "encoding must": lambda m, c: tt.Corpus.from_file("a.csv", encoding=8),
    "must be a dict": lambda m, c: tt.TopicTransformer(settings="alpha").fit(TABLE["text"]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistake(message, toy, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        MISTAKES[message](tt.LDA(3).fit(toy, iters=10), toy)


def test_a_prediction_outside_the_data_warns(toy):
    with pytest.warns(UserWarning, match="100 for 'x', which runs from 0 to 59"):
        tt.predicted_prevalence(tt.LDA(3).fit(toy), at={"x": [5, 100]}, formula="~ x")


def test_a_plot_of_effects_leaves_out_a_splines_columns(toy):
    effects = tt.standard_errors(tt.LDA(3).fit(toy, iters=10), formula="~ g + s(x)")
    assert [ax.get_title(loc="left") or ax.get_title() for ax in effects.plot()] == ["g[b]", "g[c]"]
