"""The same work in the peers, on all cores, under the names of the survey's jobs."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import tomotopy
import topica
from gensim.models import LdaMulticore
from sklearn import decomposition
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from ..samplers import THREADS, trained
from .jobs import ITERATIONS, SWEEPS

topica.enable_experimental()  # for EmbeddingLDA
ALL = {"num_threads": THREADS}
ONE_SAMPLE = {"num_samples": 1, "sample_interval": 1}
HALF = {"iters": SWEEPS // 2, **ONE_SAMPLE}


def online(k: int, passes: int) -> Any:
    return decomposition.LatentDirichletAllocation(k, learning_method="online", max_iter=passes)


def tfidf(counts: Any) -> Any:
    return TfidfTransformer().fit_transform(counts.astype("float32"))


# fmt: off
PEERS: dict[str, dict[str, Callable[..., Any]]] = {
    "Corpus.from_texts": {"scikit-learn": lambda texts: CountVectorizer().fit_transform(texts)},
    "Corpus.from_dataframe": {"scikit-learn": lambda texts: CountVectorizer().fit_transform(texts)},
    "Corpus.from_file": {
        "scikit-learn": lambda file: CountVectorizer().fit_transform(pd.read_csv(file)["text"])},
    "Corpus.from_documents": {"topica": lambda lists: topica.Corpus.from_documents(lists)},
    "LDA": {
        "tomotopy": lambda k, lists: trained(tomotopy.LDAModel(k=k), lists, SWEEPS),
        "topica": lambda k, lists: topica.LDA(k, **ALL).fit(lists, iters=SWEEPS, **ONE_SAMPLE)},
    "LDA, online": {
        "gensim": lambda k, bags, words: LdaMulticore(
            bags, k, dict(enumerate(words)), workers=THREADS, passes=2, eval_every=None),
        "scikit-learn": lambda k, counts: online(k, 2).fit(counts)},
    "LDA.partial_fit": {"scikit-learn": lambda k, counts: online(k, 1).partial_fit(counts)},
    "KeyATM": {"topica": lambda k, keywords, lists: topica.KeyATM(
        keywords, num_topics=k, **ALL).fit(lists, iters=3 * SWEEPS)},
    "SeededLDA": {"topica": lambda k, keywords, lists: topica.SeededLDA(
        keywords, residual=k - len(keywords), **ALL).fit(lists, iters=SWEEPS)},
    "EmbeddingLDA": {"topica": lambda k, word_vectors, words, lists: topica.EmbeddingLDA(
        k, embeddings=word_vectors, vocabulary=words).fit(lists, iters=SWEEPS)},
    "DMR": {
        "tomotopy": lambda k, lists, design: trained(
            tomotopy.DMRModel(k=k), lists, SWEEPS, design[:, 0]),
        "topica": lambda k, lists, design: topica.DMR(k, burn_in=SWEEPS // 2, **ALL).fit(
            lists, design, iters=SWEEPS, **ONE_SAMPLE)},
    "HDP": {"tomotopy": lambda k, lists: trained(
        tomotopy.HDPModel(initial_k=k, gamma=1), lists, SWEEPS)},
    "STM": {"topica": lambda k, theirs, design: topica.STM(k).fit(
        theirs, design, iters=ITERATIONS)},
    "STM with content": {"topica": lambda k, theirs, table: topica.STM(k).fit(
        theirs, content=table["treatment"].astype(str).tolist(), iters=ITERATIONS)},
    "CTM": {"topica": lambda k, theirs: topica.CTM(k).fit(theirs, iters=ITERATIONS)},
    "NMF": {
        "scikit-learn": lambda k, counts: decomposition.NMF(k).fit_transform(tfidf(counts)),
        "topica": lambda k, theirs: topica.NMF(k).fit(theirs)},
    "LSA": {
        "scikit-learn": lambda k, counts: decomposition.TruncatedSVD(k).fit_transform(
            tfidf(counts)),
        "topica": lambda k, theirs: topica.LSA(k).fit(theirs)},
    "ETM": {"topica": lambda k, theirs, word_vectors, words: topica.ETM(k).fit(
        theirs, word_vectors.astype(float), words)},
    "FASTopic": {"topica": lambda k, theirs, vectors: topica.FASTopic(k).fit(
        theirs, vectors.astype(float))},
    "BERTopic": {"topica": lambda theirs, vectors: topica.BERTopic().fit(
        theirs, vectors.astype(float))},
    "Top2Vec": {"topica": lambda theirs, vectors: topica.Top2Vec().fit(
        theirs, vectors.astype(float))},
    "LDA.transform": {"topica": lambda their_lda, theirs: their_lda.transform(theirs)},
    "STM.transform": {"topica": lambda their_stm, theirs: their_stm.transform(theirs)},
    "coherence, c_v": {"topica": lambda top, theirs: topica.coherence(top, theirs)},
    "coherence, UMass": {
        "topica": lambda top, theirs: topica.coherence(top, theirs, coherence_type="u_mass")},
    "exclusivity": {"topica": lambda their_lda: topica.exclusivity(their_lda)},
    "topic_diversity": {"topica": lambda their_lda: topica.topic_diversity(their_lda)},
    "diagnostics": {"topica": lambda their_lda, theirs: topica.diagnostics(their_lda, theirs)},
    "quality_frontier": {"topica": lambda their_lda: topica.quality_frontier(their_lda)},
    "dispersion": {"topica": lambda their_lda, lists: topica.check_residuals(their_lda, lists)},
    "perplexity": {"topica": lambda their_lda, theirs: topica.perplexity(their_lda, theirs)},
    "make_heldout": {"topica": lambda theirs: topica.make_heldout(theirs)},
    "eval_heldout": {"topica": lambda their_split: topica.eval_heldout(*their_split)},
    "search_k": {"topica": lambda lists, ks: topica.search_k(lists, ks, n_jobs=-1, **HALF)},
    "select_model": {"topica": lambda lists, k: topica.select_model(
        lists, k, runs=2, iters=SWEEPS // 2, **ONE_SAMPLE)},
    "standard_errors, condition=False": {
        "topica": lambda their_lda, theirs, design: topica.standard_errors(
            their_lda, theirs, of="effect", X=design)},
    "standard_errors, two refits": {
        "topica": lambda their_lda, theirs, design: topica.standard_errors(
            their_lda, theirs, of="effect", X=design, method="bootstrap", n_boot=2, iters=25)},
}
# fmt: on
