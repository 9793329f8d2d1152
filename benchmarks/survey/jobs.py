"""What the survey times. A function's parameters name what it needs: a `Shape`'s or a job's."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import torchtopic as tt

SWEEPS, ITERATIONS = 100, 10
FORMULA, AT = "~ treatment + x", {"treatment": [0, 1]}


class Job(NamedTuple):
    """`makes` names its result for later jobs. It may return a `Command` to time in its place."""

    call: Callable[..., Any]
    makes: str = ""


class Command(list[Any]):
    """Arguments of `torchtopic`, which is timed in a new process."""


def layer(model: Any, batches: list[tt.Batch]) -> None:
    with torch.no_grad():
        for batch in batches:
            model(batch)


def training(model: Any, batches: list[tt.Batch]) -> None:
    for batch in batches:
        model.loss(batch).backward()


def drawn(axes: Any) -> None:
    from matplotlib import pyplot

    figure = (axes.flat[0] if hasattr(axes, "flat") else axes).figure
    figure.canvas.draw()
    pyplot.close(figure)


def edited(model: Any, method: str, *arguments: Any) -> Any:
    return getattr(copy.deepcopy(model), method)(*arguments)


# fmt: off
JOBS = {
    "Corpus.from_texts": Job(lambda texts: tt.Corpus.from_texts(texts)),
    "Corpus.from_dataframe": Job(
        lambda table, texts: tt.Corpus.from_dataframe(table.assign(text=texts))),
    "Corpus.from_file": Job(lambda file: tt.Corpus.from_file(file)),
    "Corpus.prepare": Job(lambda file, folder: tt.Corpus.prepare(file, folder / "corpus")),
    "Corpus.from_documents": Job(lambda lists: tt.Corpus.from_documents(lists)),
    "Corpus.from_counts": Job(lambda counts, words: tt.Corpus.from_counts(counts, words)),
    "Corpus.from_gensim": Job(
        lambda bags, words: tt.Corpus.from_gensim(bags, dict(enumerate(words)))),
    "Corpus.save, load": Job(
        lambda corpus, folder: (corpus.save(folder / "saved"), tt.Corpus.load(folder / "saved"))),
    "Corpus.loader, one pass": Job(lambda fresh: sum(1 for _ in fresh.loader(256))),
    "keyword_table": Job(lambda fresh, keywords: tt.keyword_table(fresh, keywords)),

    "LDA, until converged": Job(lambda k, corpus: tt.LDA(k).fit(corpus), "lda"),
    "LDA": Job(lambda k, lists: tt.LDA(k).fit(lists, iters=SWEEPS), "short"),
    "LDA, two seeds": Job(
        lambda k, corpus: tt.LDA(k, seed=[1, 2]).fit(corpus, iters=SWEEPS // 2), "chains"),
    "LDA, online": Job(lambda k, fresh: tt.LDA(k, inference="online").fit(fresh, iters=2)),
    "LDA.partial_fit": Job(lambda k, fresh: tt.LDA(k, inference="online").partial_fit(fresh)),
    "KeyATM": Job(lambda k, keywords, lists: tt.KeyATM(keywords, k).fit(lists, iters=3 * SWEEPS)),
    "SeededLDA": Job(
        lambda k, keywords, lists: tt.SeededLDA(keywords, k).fit(lists, iters=SWEEPS)),
    "EmbeddingLDA": Job(lambda k, word_vectors, words, lists: tt.EmbeddingLDA(
        k, embeddings=word_vectors, vocabulary=words).fit(lists, iters=SWEEPS)),
    "DMR": Job(lambda k, lists, design: tt.DMR(k).fit(lists, design, iters=SWEEPS)),
    "HDP": Job(lambda k, lists: tt.HDP(k).fit(lists, iters=SWEEPS)),
    "STM": Job(
        lambda k, fresh: tt.STM(k).fit(fresh, prevalence=FORMULA, iters=ITERATIONS), "stm"),
    "STM with content": Job(
        lambda k, fresh: tt.STM(k).fit(fresh, content="treatment", iters=ITERATIONS)),
    "CTM": Job(lambda k, fresh: tt.CTM(k).fit(fresh, iters=ITERATIONS)),
    "NMF": Job(lambda k, counted: tt.NMF(k).fit(counted), "nmf"),
    "LSA": Job(lambda k, counted: tt.LSA(k).fit(counted), "lsa"),
    "LCA": Job(lambda k, fresh: tt.LCA(k).fit(fresh), "lca"),
    "ETM": Job(lambda k, fresh, word_vectors: tt.ETM(k).fit(fresh, word_vectors), "etm"),
    "FASTopic": Job(lambda k, fresh, vectors: tt.FASTopic(k).fit(fresh, vectors), "fastopic"),
    "BERTopic": Job(lambda corpus, vectors: tt.BERTopic().fit(corpus, vectors), "bertopic"),
    "Top2Vec": Job(lambda corpus, vectors: tt.Top2Vec().fit(corpus, vectors), "top2vec"),
    "TopicTransformer": Job(lambda k, texts: tt.TopicTransformer("lsa", k).fit_transform(texts)),

    "LDA.transform": Job(lambda lda, fresh: lda.transform(fresh)),
    "STM.transform": Job(lambda stm, fresh: stm.transform(fresh)),
    "NMF.transform": Job(lambda nmf, fresh: nmf.transform(fresh)),
    "LSA.transform": Job(lambda lsa, fresh: lsa.transform(fresh)),
    "LCA.transform": Job(lambda lca, fresh: lca.transform(fresh)),
    "ETM.transform": Job(lambda etm, fresh: etm.transform(fresh)),
    "FASTopic.transform": Job(
        lambda fastopic, fresh, vectors: fastopic.transform(fresh, embeddings=vectors)),
    "BERTopic.transform": Job(
        lambda bertopic, fresh, vectors: bertopic.transform(fresh, embeddings=vectors)),
    "LDA.forward": Job(lambda lda, batches: layer(lda, batches)),
    "STM.forward": Job(lambda stm, batches: layer(stm, batches)),
    "NMF.forward": Job(lambda nmf, batches: layer(nmf, batches)),
    "LSA.forward": Job(lambda lsa, batches: layer(lsa, batches)),
    "LCA.forward": Job(lambda lca, batches: layer(lca, batches)),
    "ETM.forward": Job(lambda etm, batches: layer(etm, batches)),
    "FASTopic.forward": Job(lambda fastopic, batches: layer(fastopic, batches)),
    "BERTopic.forward": Job(lambda bertopic, batches: layer(bertopic, batches)),
    "STM.loss, backward": Job(lambda stm, batches: training(stm, batches)),
    "ETM.loss, backward": Job(lambda etm, batches: training(etm, batches)),
    "FASTopic.loss, backward": Job(lambda fastopic, batches: training(fastopic, batches)),

    "top_words, topic_table": Job(lambda lda: (lda.top_words(), lda.topic_table())),
    "top_documents": Job(lambda lda: lda.top_documents()),
    "LDA.theta_draws": Job(lambda lda: lda.replica(0).theta_draws is None),
    "STM.theta_draws": Job(lambda stm: stm.theta_draws is None),
    "save, load": Job(lambda lda, folder: (lda.save(folder / "model"), tt.load(folder / "model"))),
    "hierarchy": Job(lambda bertopic: bertopic.hierarchy()),
    "reduce_topics": Job(lambda bertopic: edited(bertopic, "reduce_topics", 2)),
    "reduce_outliers": Job(lambda bertopic: edited(bertopic, "reduce_outliers")),
    "topics_over_time": Job(lambda bertopic: bertopic.topics_over_time("year")),
    "approximate_distribution": Job(
        lambda bertopic, corpus: bertopic.approximate_distribution(corpus)),
    "search_documents": Job(lambda top2vec: top2vec.search_documents(0)),

    "coherence, c_v": Job(lambda top, fresh: tt.coherence(top, fresh)),
    "coherence, UMass": Job(lambda top, fresh: tt.coherence(top, fresh, coherence_type="u_mass")),
    "exclusivity": Job(lambda lda: tt.exclusivity(lda)),
    "topic_diversity": Job(lambda lda: tt.topic_diversity(lda)),
    "topic_stability": Job(lambda chains: tt.topic_stability(chains)),
    "topic_lineage": Job(lambda lda, stm: tt.topic_lineage([lda, stm])),
    "chain_diagnostics": Job(lambda chains: tt.chain_diagnostics(copy.deepcopy(chains))),
    "diagnostics": Job(lambda lda: tt.diagnostics(lda)),
    "quality_frontier": Job(lambda lda: tt.quality_frontier(lda)),
    "dispersion": Job(lambda lda: tt.dispersion(lda)),
    "perplexity": Job(lambda lda, fresh: tt.perplexity(lda, fresh)),
    "make_heldout": Job(lambda fresh: tt.make_heldout(fresh), "split"),
    "LDA, less the held-out words": Job(
        lambda k, split: tt.LDA(k).fit(split.documents, iters=20), "partial"),
    "eval_heldout": Job(lambda partial, split: tt.eval_heldout(partial, split)),
    "search_k": Job(lambda fresh, ks: tt.search_k(fresh, ks, iters=SWEEPS // 2), "search"),
    "select_k_topics": Job(
        lambda lda, fresh, ks: tt.select_k_topics(fresh, k_grid=ks, iters=SWEEPS // 2)),
    "select_model": Job(
        lambda fresh, k: tt.select_model(fresh, k, runs=2, iters=SWEEPS // 2), "runs"),
    "standard_errors, LDA": Job(lambda lda: tt.standard_errors(lda, formula=FORMULA)),
    "standard_errors, STM": Job(lambda stm: tt.standard_errors(stm)),
    "standard_errors, condition=False": Job(
        lambda lda: tt.standard_errors(lda, formula=FORMULA, condition=False)),
    "standard_errors, two refits": Job(
        lambda lda: tt.standard_errors(lda, formula=FORMULA, method="bootstrap", n_boot=2)),
    "estimate_effect": Job(lambda lda, design: tt.estimate_effect(lda, design), "effects"),
    "predicted_prevalence": Job(lambda lda: tt.predicted_prevalence(lda, at=AT, formula=FORMULA)),
    "sensitivity, one refit": Job(
        lambda lda, ks: tt.sensitivity(lda, formula=FORMULA, ks=ks[:1], num_seeds=1)),

    "plot_topics": Job(lambda lda: drawn(tt.plot_topics(lda))),
    "plot_words": Job(lambda lda: drawn(tt.plot_words(lda))),
    "plot_map": Job(lambda lda: drawn(tt.plot_map(lda))),
    "plot_hierarchy": Job(lambda lda: drawn(tt.plot_hierarchy(lda))),
    "plot_correlations": Job(lambda lda: drawn(tt.plot_correlations(lda))),
    "plot_quality": Job(lambda lda: drawn(tt.plot_quality(lda))),
    "plot_history": Job(lambda lda: drawn(tt.plot_history(lda))),
    "plot_models": Job(lambda runs: drawn(tt.plot_models(runs))),
    "pyldavis_input": Job(lambda lda: tt.pyldavis_input(lda)),
    "write_report": Job(
        lambda lda, corpus, folder: tt.write_report(lda, corpus, folder / "report.html")),

    "torchtopic prepare": Job(
        lambda file, folder: Command(["prepare", file, "--out", folder / "corpus"])),
    "torchtopic fit": Job(lambda short, file, k, folder: Command(
        ["fit", file, "--topics", k, "--iters", SWEEPS, "--out", folder / "results"]), "results"),
    "torchtopic transform": Job(lambda results, file, folder: Command(
        ["transform", folder / "results", file, "--out", folder / "shares"])),
    "torchtopic search": Job(lambda search, file, ks, folder: Command(
        ["search", file, "--topics", ",".join(map(str, ks)), "--num-seeds", 1,
         "--iters", SWEEPS // 2, "--out", folder / "search"])),
}
# fmt: on
