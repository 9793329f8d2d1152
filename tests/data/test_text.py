import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import torchtopic as tt


def words_of(corpus, row=0):
    start, stop = corpus.tokens.offsets[row : row + 2]
    return [corpus.vocabulary[word] for word in corpus.tokens.words[start:stop]]


def read(text, **options):
    return words_of(tt.Corpus.from_texts([text], **options))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("किताब पानी घर", ["किताब", "पानी", "घर"]),
        ("rain/snow,fog\nwind", ["rain", "snow", "fog", "wind"]),
        ("Café cafe\u0301 CAFÉ", ["café"] * 3),
        ("ΟΔΟΣ Straße", ["οδος", "straße"]),
        ("x 9 covid19 snake_case", ["x", "9", "covid19", "snake", "case"]),
        ("love❤️ 👍🏽 it\0null \ud83d", ["love", "it", "null"]),
        ("كِتَاب 𐐀𐐁", ["كِتَاب", "𐐨𐐩"]),
        ("喜欢 天气 ประเทศไทย", ["喜欢", "天气", "ประเทศไทย"]),
    ],
)
def test_words_in_any_script(text, words):
    assert read(text, stopwords=None) == words


def test_text_without_spaces_asks_for_a_segmenter():
    with pytest.warns(UserWarning, match="segmenter.*tokenizer=") as caught:
        tt.Corpus.from_texts(["我喜欢猫和狗"])
    assert caught[0].filename == __file__
    assert read("我喜欢猫", tokenizer=list) == ["我", "喜", "欢", "猫"]


def test_the_english_list_drops_function_words_alone():
    assert read("The bill isn't of interest to the system") == ["bill", "interest", "system"]
    assert read("İçin İstanbul", stopwords="turkish") == ["istanbul"]
    assert read("The Bill", lowercase=False) == ["Bill"]
    assert read("Der Hund und die Katze", stopwords="German") == ["hund", "katze"]


def test_own_stop_words_are_normalised_like_the_text():
    assert read("café au Lait", stopwords={"CAFE\u0301", "lait"}) == ["au"]
    assert read("us US", stopwords=["us"], lowercase=False) == ["US"]
    with pytest.warns(UserWarning, match="can match nothing.*'new york'"):
        read("new york", stopwords=["new york", "don't", "don", "t"])


def test_stems_merge_after_stop_words_and_short_words_go():
    corpus = tt.Corpus.from_texts(["Running runs during an ox run"], stem="english", min_length=3)
    assert (corpus.vocabulary, corpus.counts.toarray().tolist()) == (["run"], [[3]])


def test_filters_leave_gaps():
    corpus = tt.Corpus.from_texts(["the rain in old spain of", "", "rain spain"], min_df=2)
    assert corpus.tokens.positions.tolist() == [1, 4, 0, 1]
    assert corpus.tokens.spans.tolist() == [6, 0, 2]
    assert corpus[[2, 0]].tokens.positions.tolist() == [0, 1, 1, 4]


def test_ngrams_cross_neither_gaps_nor_documents():
    corpus = tt.Corpus.from_texts(["red fox runs of hill", "the the the the the top"], ngrams=3)
    assert words_of(corpus) == ["red", "red fox", "red fox runs", "fox", "fox runs", "runs", "hill"]
    assert words_of(corpus, 1) == ["top"]
    assert corpus.tokens.positions.tolist() == [0, 0, 0, 1, 1, 2, 4, 5]


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.lists(st.sampled_from(["a", "b", "C", "stop"]), max_size=6), max_size=5))
def test_rows_match_a_plain_reading(documents):
    texts = [", ".join(words) for words in documents]
    corpus = tt.Corpus.from_texts(texts, stopwords=["stop"], ngrams=3)
    assert len(corpus) == len(documents)
    for row, words in enumerate(documents):
        runs = [
            words[i : i + n] for i in range(len(words)) for n in (1, 2, 3) if i + n <= len(words)
        ]
        assert words_of(corpus, row) == [" ".join(run).lower() for run in runs if "stop" not in run]


@pytest.mark.parametrize(
    "wrong",
    [
        {"stopwords": "klingon"},
        {"stopwords": [1]},
        {"stopwords": True},
        {"stem": "klingon"},
        {"stem": True},
        {"lowercase": "no"},
        {"ngrams": (1, 2)},
        {"ngrams": 99},
        {"min_length": 0},
        {"tokenizer": "jieba"},
        {"tokenizer": str.lower},
        {"min_df": -1},
        {"min_df": 2.5},
        {"max_df": 0},
        {"max_df": None},
        {"max_words": 0},
    ],
)
def test_wrong_settings_are_named(wrong):
    with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
        tt.Corpus.from_texts(["apple pear"], **wrong)
