"""The report, as a file and in a browser; the plots; and names in every output."""

import base64
import json
import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from matplotlib import pyplot

import torchtopic as tt
from torchtopic.models import MODELS

from . import toy as toy_data

ATTACK = "<script>document.title='run'</script><img src=x onerror=alert(1)>$x^$"
PLOTS = ["topics", "words", "map", "quality", "correlations", "hierarchy", "history"]


@pytest.fixture(scope="module")
def model():
    documents = [[*words, ATTACK] for words in toy_data.documents()]
    table = toy_data.table().assign(**{"<script>": [ATTACK, "b"] * 30})
    texts = [f"{ATTACK} {text}" for text in table.pop("text")]
    corpus = tt.Corpus(tt.Corpus.from_documents(documents).tokens, table, texts)
    model = tt.STM(3).fit(corpus, prevalence="~ `<script>` + s(x, 3)")
    model.topic_names = {1: ATTACK}
    return model


@pytest.fixture(scope="module")
def report(model, tmp_path_factory):
    search = tt.search_k(model._remembered.corpus, [2, 3, 4], "nmf")
    checked = tt.sensitivity(model, ks=[3], num_seeds=1)
    path = tmp_path_factory.mktemp("report") / "a.html"
    return tt.write_report(model, None, path, search=search, sensitivity=checked, title=ATTACK)


def images(page):
    sources = re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', page)
    return ["".join(ElementTree.fromstring(base64.b64decode(own)).itertext()) for own in sources]


def test_in_a_browser(model, report):
    browser = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if browser is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, problems, requests = (
            playwright.chromium.launch(executable_path=browser, args=["--disable-quic"]).new_page(),
            [],
            [],
        )
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: problems.append(what))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        words = page.locator("#words li > span")
        for topic in range(3):
            page.click(f'#circles [data-topic="{topic}"] circle')
            assert (
                page.input_value("#choice")
                == page.get_attribute(".chosen", "data-topic")
                == str(topic)
            )
            for setting, by in [("1", "probability"), ("0.6", "relevance"), ("0", "lift")]:
                page.fill("#relevance", setting)
                assert words.all_inner_texts()[:7] == model.top_words(7, by)[topic]
        page.select_option("#choice", "0")
        assert words.first.inner_text() == model.top_words(1, "lift")[0][0]
        page.click("#topic-1 summary")
        for place in ("h1", "#topic-1 strong", "#topic-1 blockquote", "#words"):
            assert ATTACK in page.inner_text(place)
        assert f"<script>[{ATTACK}]" in page.text_content(
            "#effects"
        ) or "<script>[b]" in page.text_content("#effects")
        assert page.title() == ATTACK
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert page.locator("script").count() == 2
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]


def test_every_section_is_there(report):
    page = report.read_text()
    sections = (
        "topics map quality correlations effects trends search sensitivity convergence methods"
    )
    assert re.findall(r'<section id="(\w+)"', page) == sections.split()
    assert "This page quotes documents" in page
    for part in (
        "60 documents",
        "STM with 3 topics and seed 0",
        f"torchtopic {tt.__version__}",
        "s(x, 3)",
    ):
        assert part in page
    assert sum(ATTACK[:30] in text for text in images(page)) >= 4
    assert not pyplot.get_fignums()


@pytest.mark.filterwarnings("ignore:The corpus lacks these key", "ignore:The topics .* hold")
@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_one(name, tmp_path):
    corpus = tt.Corpus.from_dataframe(toy_data.table(), stem="english", max_words=17)
    toy_data.maker(name)(3).fit(corpus).save(tmp_path / "model")
    loaded = tt.load(tmp_path / "model", encoder=toy_data.maker(name).extra.get("encoder"))
    path = tt.write_report(
        loaded, corpus, tmp_path / "a.html", formula="~ g", n_boot=3, documents=False
    )
    page = path.read_text()
    assert not any(text in page for text in corpus.texts)
    for part in (
        "quotes no documents",
        'id="effects"',
        "stemmed (Snowball, english)",
        "max_words=17 removed 1",
    ):
        assert part in page
    data = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    for own in data:
        assert max(own["words"], key=lambda word: word[1])[0] in loaded.top_words(3)[own["topic"]]


def test_odd_fits_and_wrong_arguments(toy, tmp_path):
    vectors, path = toy_data.encode(toy_data.texts()), tmp_path / "a.html"
    with pytest.warns(UserWarning, match="Found 0"):
        assert (
            "no topics"
            in tt.write_report(
                tt.BERTopic(min_cluster_size=99).fit(toy, vectors), toy, path
            ).read_text()
        )
    tt.write_report(
        tt.BERTopic().fit([["", "天气", "a\x01"][i % 3] for i in range(60)], vectors), None, path
    )
    assert images(tt.write_report(tt.LDA(1).fit([["a\x01"]]), None, path).read_text())
    model = tt.LDA(3).fit(toy, iters=5)
    with pytest.raises(ValueError, match="fitted on, in order"):
        tt.write_report(model, toy[::-1], path)
    with pytest.raises(TypeError, match="search must be"):
        tt.write_report(model, toy, path, search=[2, 3])
    path.write_text("my thesis")
    with pytest.raises(ValueError, match="not a report"):
        tt.write_report(model, toy, path)
    assert path.read_text() == "my thesis"


def test_a_model_without_a_posterior_gets_its_trends_by_bootstrap(toy):
    model, asked = tt.NMF(3).fit(toy), {"formula": "~ g + x", "method": "bootstrap", "n_boot": 5}
    slopes = tt.standard_errors(model, **asked).to_frame().query("term == 'x'")
    moved = tt.predicted_prevalence(model, at={"x": [0, 10]}, contrast="x", **asked).to_frame()
    columns = ["estimate", "std_error", "lower", "upper"]
    np.testing.assert_allclose(moved[columns], 10 * slopes[columns], rtol=1e-5)


@pytest.mark.parametrize("name", PLOTS)
def test_plots_take_and_return_axes(model, name):
    pyplot.switch_backend("agg")
    figure, axes = pyplot.subplots(1, 3)
    found = getattr(tt, f"plot_{name}")(model, axes if name == "words" else axes[1])
    assert list(np.ravel(found)) == (list(axes) if name == "words" else [axes[1]])
    figure.canvas.draw()  # which would fail on a name read as a formula
    texts = [own.get_text() for own in figure.findobj(pyplot.Text)]
    assert name in ("map", "history") or any(ATTACK[:20] in text for text in texts)
    pyplot.close(figure)


def test_the_map_puts_like_topics_together():
    from torchtopic.metrics.layout import topic_map

    points = topic_map(torch.tensor([[5.0, 4, 0, 0], [0, 0, 4, 5], [4, 5, 0, 0.1], [0.1, 0, 5, 4]]))
    assert (np.linalg.norm(points[:, None] - points, axis=2) + 9 * np.eye(4)).argmin(
        1
    ).tolist() == [2, 3, 0, 1]


def test_names_reach_every_output_and_survive_saving(toy, tmp_path):
    model, names = tt.STM(3).fit(toy, prevalence="~ x", content=[0, 1] * 30), ["a", "b", "c"]
    model.topic_names = names
    model.save(tmp_path)
    assert tt.load(tmp_path).topic_names == model.replica(0).topic_names == names
    results = tt.standard_errors(model), tt.predicted_prevalence(model, at={"x": [1, 2]})
    tables = [
        model.topic_table(),
        model.top_documents(),
        model.content_table(),
        tt.diagnostics(model),
    ]
    for table in (*tables, *(own.to_frame() for own in results)):
        assert table["name"].tolist() == [names[topic] for topic in table["topic"]]
    for wrong, message in [(["a"], "1 names for 3"), ({3: "a"}, "at most 2"), ("abc", "sequence")]:
        with pytest.raises((TypeError, ValueError), match=message):
            model.topic_names = wrong
    assert model.fit(toy).topic_names is None


def test_names_follow_a_cluster_models_edits(toy):
    model = tt.BERTopic().fit(toy, toy_data.encode(toy_data.texts()))
    model.topic_names = ["fruit", "transport", "weather"]
    assert model.merge_topics([1, 2]).topic_names == ["transport + weather", "fruit"]


def test_a_notebook_shows_users_words_as_text(model):
    corpus = model._remembered.corpus
    results = tt.standard_errors(model), tt.predicted_prevalence(model, at={"x": [1]})
    for own in (model, corpus, *results):
        assert "&lt;script&gt;" in own._repr_html_()
        assert "<script" not in own._repr_html_()
    for own in (
        tt.search_k(corpus, [2], "nmf"),
        tt.select_model(corpus, 2, runs=2, iters=5),
        tt.dispersion(model),
    ):
        assert "<table" in own._repr_html_()
    assert tt.LDA(3)._repr_html_() is None


def test_edits_are_in_the_methods_and_void_earlier_effects(tmp_path):
    model = toy_data.maker("bertopic")(3).fit(tt.Corpus.from_dataframe(toy_data.table()))
    effects = tt.standard_errors(model, formula="~ x", method="bootstrap", n_boot=3)
    model.topic_names = {0: "mine"}
    tt.write_report(model, None, tmp_path / "a.html", effects=effects)
    model.merge_topics([1, 2])
    with pytest.raises(ValueError, match="effects is of other topics"):
        tt.write_report(model, None, tmp_path / "a.html", effects=effects)
    page = tt.write_report(model, None, tmp_path / "a.html").read_text("utf-8")
    assert re.search(r"with 3 topics.*merge_topics\(\[\[1, 2\]\]\), which left 2 topics", page)


def test_the_plot_shows_the_correlations(toy):
    model = tt.LDA(3).fit(toy, iters=20)
    wanted = np.sort(np.corrcoef(model.doc_topic.cpu().T)[~np.eye(3, dtype=bool)])
    shown = tt.plot_correlations(model).images[0].get_array().compressed()
    np.testing.assert_allclose(np.sort(shown), wanted, atol=1e-5)
