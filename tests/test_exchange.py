"""Other tools' tables, corpora and pipelines."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import torchtopic as tt

from . import toy as toy_data
from .processes import python

TABLE = toy_data.table()


def test_a_grid_search_tunes_a_pipeline():
    pipeline = make_pipeline(tt.TopicTransformer(text_options={"min_df": 2}), LogisticRegression())
    grid = GridSearchCV(
        pipeline, {"topictransformer__num_topics": [1, 3]}, cv=2, error_score="raise"
    )
    grid.fit(TABLE["text"], TABLE["g"])
    assert (grid.best_params_["topictransformer__num_topics"], grid.best_score_) == (3, 1)
    assert grid.predict(["Rain, fog and snow"]).tolist() == ["c"]


def test_without_labels_a_grid_search_goes_by_held_out_words():
    counts = tt.datasets.make_corpus(300, 4, 200, 40).counts
    grid = GridSearchCV(
        tt.TopicTransformer("ctm"), {"num_topics": [2, 4, 16]}, cv=2, error_score="raise"
    )
    assert grid.fit(counts).best_params_ == {"num_topics": 4}


def test_counts_columns_and_named_output():
    topics = tt.TopicTransformer("nmf", 3).set_output(transform="pandas")
    wanted = topics.fit_transform(TABLE["text"])
    pd.testing.assert_frame_equal(
        make_pipeline(CountVectorizer(), topics).fit_transform(TABLE["text"]), wanted
    )
    np.testing.assert_allclose(
        ColumnTransformer([("t", topics, ["text"])]).fit_transform(TABLE), wanted
    )
    topics.model_.topic_names = ["a", "b", "c"]
    assert topics.get_feature_names_out().tolist() == ["a", "b", "c"]


def test_importing_loads_no_slow_package():
    slow = {
        "sklearn",
        "matplotlib",
        "pandas",
        "numba",
        "scipy",
        "jinja2",
        "sentence_transformers",
        "pyro",
    }
    assert not slow & set(python("-c", "import sys, torchtopic; print(*sys.modules)").split())


def test_gensims_corpus_and_dictionary(toy):
    dictionary = pytest.importorskip("gensim.corpora").Dictionary(toy_data.documents())
    bags = [dictionary.doc2bow(words) for words in [*toy_data.documents(), []]]
    corpus = tt.Corpus.from_gensim(iter(bags), dictionary)
    assert corpus.empty.tolist() == [False] * 60 + [True]
    assert (corpus.counts[:60, np.argsort(corpus.vocabulary)] != toy.counts).nnz == 0
    for wrong, message in [
        ([[(99, 1)]], "id 99"),
        ([[(0, 0.3)]], "TF-IDF"),
        ([["apple"]], "pairs"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            tt.Corpus.from_gensim(wrong, dictionary)


@pytest.mark.parametrize("name", ["lda", "bertopic"])
def test_pyldavis_keeps_the_topics_order(name):
    prepare = pytest.importorskip("pyLDAvis").prepare
    model = toy_data.maker(name)(3).fit(["", *toy_data.texts()[1:], *toy_data.texts()[2::3]])
    info = prepare(**tt.pyldavis_input(model), n_jobs=1, R=6).topic_info
    for topic, words in enumerate(model.top_words(6)):
        own = info[info["Category"] == f"Topic{topic + 1}"]
        assert own.nlargest(1, "logprob")["Term"].item() == words[0]


@pytest.mark.parametrize("library", ["pyarrow", "polars", "datasets"])
def test_other_libraries_tables(library):
    columns = {"text": ["rain", None, "fog"], "id": [2**60 + 1, None, 3], "g": [1, 0, 1]}
    module, table, levels = pytest.importorskip(library), pa.table(columns), columns["g"]
    if library == "polars":
        table = module.DataFrame(columns)
    if library == "datasets":
        table = module.Dataset.from_dict({name: own[::-1] for name, own in columns.items()})
        table, levels = (
            table.cast_column("g", module.ClassLabel(names=["no", "yes"])),
            ["yes", "no", "yes"],
        )
        table = table.select([2, 1, 0])
    corpus = tt.Corpus.from_dataframe(table)
    assert (corpus.texts, corpus.metadata["g"].tolist()) == (["rain", "", "fog"], levels)
    assert corpus.metadata["id"][0] == 2**60 + 1
    texts = table["text"]
    assert tt.Corpus.from_texts(texts, table).texts == corpus.texts
    with pytest.raises(TypeError, match="from_dataframe"):
        tt.LDA(2).fit(table)
