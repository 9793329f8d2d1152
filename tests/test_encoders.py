"""The encoder stage, on the real MiniLM, which the first run downloads."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer

import torchtopic as tt
from torchtopic.data.languages import stop_list
from torchtopic.embedding.encoders import DEFAULT

from . import toy as toy_data
from .processes import environment

MULTILINGUAL = tt.TextEncoder("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
SENTENCES = [
    ["Whisk the eggs with butter and sugar", "Simmer the onions in olive oil", "Bake the bread"],
    ["The striker scored a late goal", "Our keeper saved a penalty", "The referee ended the match"],
    ["Heavy rain and wind are forecast", "Snow will fall overnight", "A cold storm is coming"],
]
TEXTS = [f"{a}. {b}." for own in SENTENCES for a in own for b in own]


@pytest.fixture(scope="module")
def minilm():
    return SentenceTransformer(DEFAULT)


@pytest.fixture
def seen(minilm, monkeypatch):
    """The texts that reach the model."""
    texts, encode = [], minilm.encode
    monkeypatch.setattr(minilm, "encode", lambda own, **k: texts.extend(own) or encode(own, **k))
    return texts


def test_from_text_to_topics_and_back_from_disk(tmp_path):
    model = tt.FASTopic(3).fit(TEXTS)
    topics = model.doc_topic.argmax(1).view(3, 9)
    assert (topics == topics[:, :1]).all()
    assert {"goal", "penalty"} <= set(model.top_words(9)[topics[1, 0]])
    model.save(tmp_path)
    new = ["Fry the garlic", "They won the football cup", "It will be foggy"]  # no word in common
    assert torch.equal(tt.load(tmp_path).transform(new).argmax(1), topics[:, 0])
    assert len(pickle.dumps(model)) < 10**6


def test_etm_takes_the_encoders_word_vectors(minilm):
    model = tt.ETM(3, encoder=minilm).fit(TEXTS)
    wanted = torch.from_numpy(minilm.encode(model.vocabulary))
    assert (model.word_embeddings.cpu() * wanted).sum(1).min() > 0.99
    assert not any("auto_model" in name for name in model.state_dict())


@pytest.mark.parametrize(("precision", "least"), [("auto", 0.99), ("full", 0.99999)])
def test_vectors_are_the_models_own_in_any_company(minilm, precision, least):
    encoder = tt.TextEncoder(minilm, precision=precision)
    found = encoder(TEXTS)
    assert (found.numpy() * minilm.encode(TEXTS)).sum(1).min() > least
    torch.testing.assert_close(encoder(TEXTS[5:6]), found[5:6], rtol=0, atol=1e-3)
    assert next(minilm.parameters()).dtype == torch.float32


def test_equal_texts_are_encoded_once_and_blank_ones_never(minilm, seen):
    found = tt.TextEncoder(minilm, precision="full")(["rain", None, "fog", "rain", " \n"])
    assert sorted(seen) == ["fog", "rain"]
    assert torch.equal(found[0], found[3])
    assert found.any(1).tolist() == [True, False, True, True, False]


@pytest.mark.parametrize("filler", ["The striker scored a late goal. ", "天气", "a-b/"])
def test_all_of_a_long_text_is_read(minilm, seen, filler):
    text = filler * 150 + " Snow will fall overnight." * 60
    found = tt.TextEncoder(minilm, precision="full")(["fog", text, "rain"])
    pieces = sorted((piece for piece in seen if len(piece) > 4), key=text.rfind)
    assert sum(map(len, pieces)) == len(text)
    lengths = np.array([len(minilm.tokenizer(piece)["input_ids"]) for piece in pieces])
    assert lengths.max() <= minilm.max_seq_length
    mean = (lengths - 2) @ minilm.encode(pieces)
    np.testing.assert_allclose(found[1], mean / np.linalg.norm(mean), atol=1e-4)
    np.testing.assert_allclose(found[2], minilm.encode(["rain"])[0], atol=1e-5)


def test_the_cache_follows_the_model_and_the_text(minilm, seen, tmp_path, monkeypatch):
    def encode(texts):
        seen.clear()
        return tt.TextEncoder(minilm, cache=tmp_path, precision="full")(texts)

    first = encode(["a secret", "fog"])
    assert torch.equal(encode(["fog", "rain", "a secret"])[[2, 0]], first)
    assert seen == ["rain"]
    weight = next(minilm.parameters())
    monkeypatch.setattr(weight, "data", weight.data * 1.01)
    encode(["fog"])
    assert seen == ["fog"]
    (file,) = tmp_path.iterdir()
    assert b"secret" not in file.read_bytes()
    file.write_text("damaged" * 100)
    with pytest.raises(OSError, match="Delete that file"):
        encode(["fog"])


def test_without_the_extra_given_vectors_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    texts = toy_data.texts()
    assert tt.FASTopic(3).fit(texts, toy_data.encode(texts), iters=3).doc_topic.shape == (60, 3)
    with pytest.raises(ImportError, match=r"\[embed\]"):
        tt.FASTopic(3).fit(texts)


def test_wrong_encoders_are_named(tmp_path):
    with pytest.raises(TypeError, match="encoder must be .* as embeddings"):
        tt.FASTopic(3, encoder=np.eye(3))
    with pytest.raises(ValueError, match="cache needs"):
        tt.TextEncoder(toy_data.encode, cache=tmp_path)
    with pytest.raises(ValueError, match="encoder's result has 1 rows"):
        tt.TextEncoder(lambda texts: [[1.0]])(["a", "b"])
    with pytest.raises(ValueError, match="could not be loaded"):
        tt.TextEncoder(tmp_path / "absent")(["a"])


def test_the_command_line_encodes_and_caches(tmp_path):
    (tmp_path / "in.csv").write_text("\n".join(["text", *TEXTS]))
    command = "-m torchtopic fit in.csv --model fastopic --topics 3 --cache kept --out out"
    subprocess.run([sys.executable, *command.split()], cwd=tmp_path, env=environment(), check=True)
    assert tt.load(tmp_path / "out/model").encoder.name == DEFAULT
    assert (tmp_path / "kept/vectors.sqlite").stat().st_size > 27 * 384 * 4


@pytest.mark.parametrize("kind", [tt.BERTopic, tt.Top2Vec])
def test_french_and_english_share_topics(kind):
    french = [
        ["Fouettez les œufs avec la crème", "Faites mijoter les légumes", "Le gâteau cuit au four"],
        ["L'équipe a marqué un but", "Le gardien arrête le pénalty", "L'arbitre a sifflé la fin"],
        ["La météo prévoit de la pluie", "Il va neiger cette nuit", "Une tempête glaciale arrive"],
    ]
    texts = TEXTS + [f"{a}. {b}." for own in french for a in own for b in own]
    corpus = tt.Corpus.from_texts(texts, stopwords=[*stop_list("english"), *stop_list("french")])
    model = kind(encoder=MULTILINGUAL).fit(corpus)
    assert model.labels.tolist() == ([0] * 9 + [1] * 9 + [2] * 9) * 2
    words = model.top_words(30)
    assert {"œufs", "crème", "gâteau", "butter"} <= set(words[0])
    assert {"météo", "tempête", "snow"} <= set(words[2])


def test_half_an_emoji_is_left_out():
    encoder = tt.TextEncoder(lambda texts: [[len(text.encode())] for text in texts])
    assert encoder(["day\ud83d", "\ud83d"]).tolist() == [[3], [0]]
