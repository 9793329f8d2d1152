"""What every model that reads documents' embeddings promises."""

import numpy as np
import pytest
import torch

import torchtopic as tt
from torchtopic.models import MODELS

from .. import toy as toy_data

VECTORS = toy_data.encode(toy_data.texts())


@pytest.fixture(params=[name for name, kind in MODELS.items() if kind.EMBEDS == "documents"])
def make(request):
    return toy_data.maker(request.param)


@pytest.fixture
def given(make, toy):
    return make(3, encoder=None).fit(toy, VECTORS)


def test_given_and_encoded_vectors_fit_alike(make, given, toy):
    encoded = make(3).fit(toy)
    assert torch.equal(encoded.doc_topic, given.doc_topic)
    for documents in (toy, toy_data.texts(), toy_data.documents(), toy.counts):
        assert torch.equal(given.transform(documents, embeddings=VECTORS), encoded.transform(toy))


def test_the_encoder_reads_the_raw_text(make):
    seen, texts = [], [f"The {text.upper()}!" for text in toy_data.texts()]
    make(3, encoder=lambda own: seen.extend(own) or toy_data.encode(own)).fit(texts)
    assert seen[:60] == texts  # Top2Vec goes on to the words


def test_a_document_without_tokens_is_placed_by_its_embedding(make):
    model = make(3).fit(["the of", *toy_data.texts()[1:]], VECTORS)
    assert model.doc_topic[0].argmax() == model.doc_topic[3].argmax()


def test_no_other_encoder_stands_in_for_the_fits(make, given, toy, tmp_path):
    make(3).fit(toy).save(tmp_path)
    for model in (given, tt.load(tmp_path)):
        with pytest.raises(ValueError, match="embeddings= .* encoder="):
            model.transform(toy)
    with pytest.raises(ValueError, match="Pass encoder= to load"):
        tt.standard_errors(tt.load(tmp_path), toy, method="bootstrap", of="top_words")
    loaded = tt.load(tmp_path, encoder=toy_data.encode)
    assert torch.equal(loaded.transform(toy), given.transform(toy, embeddings=VECTORS))
    asked = {"method": "bootstrap", "formula": "~ g", "n_boot": 3}
    errors = (tt.standard_errors(own, toy, **asked).to_frame() for own in (loaded, given))
    np.testing.assert_allclose(*(own["std_error"] for own in errors))


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (VECTORS[:59], "embeddings has 59 rows but the corpus has 60"),
        (VECTORS[:, 0], "matrix of numbers"),
        (VECTORS[:, :0], "no columns"),
        (np.where(np.arange(60)[:, None] == 7, np.nan, VECTORS), "rows 7"),
    ],
)
def test_wrong_embeddings_are_named(make, given, toy, vectors, message):
    for call in (make(3).fit, given.transform):
        with pytest.raises((TypeError, ValueError), match=message):
            call(toy, embeddings=vectors)


def test_wrong_batches(make, given, toy):
    for call in (given, lambda own: given.transform(toy, embeddings=own)):
        with pytest.raises(ValueError, match="7 columns but the model's have 8"):
            call(torch.ones(60, 7))
    with pytest.raises(TypeError, match="embeddings="):
        given(next(iter(toy.loader(5))))
    with pytest.raises(ValueError, match="rows 1"):
        given(torch.tensor([[1.0], [torch.nan]]).expand(2, 8))
    with pytest.raises(ValueError, match="Counts hold no text"):
        make(3).fit(tt.Corpus.from_counts(toy.counts, toy.vocabulary))


def test_a_search_encodes_once(make, toy):
    calls = []
    search = tt.search_k(
        toy, [2, 3], make.NAME, num_seeds=2,
        **make.extra | {"encoder": lambda own: calls.append(own) or toy_data.encode(own)},
    )  # fmt: skip
    assert (len(search), len(calls)) == (2, 1 + (make.NAME == "top2vec"))
