"""LDA against planted truth, and the engine's promises of reproducibility."""

import copy
import sys

import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import fcluster, ward
from scipy.optimize import linear_sum_assignment, minimize
from scipy.special import gammaln

import torchtopic as tt
from torchtopic.inference import chain, draws, gibbs
from torchtopic.inference.pilot import survivors
from torchtopic.inference.schedule import Schedule
from torchtopic.nn.document_priors import SharedAlpha
from torchtopic.nn.word_priors import FlatBeta

from .. import toy as toy_data
from ..processes import python

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def planted():
    return tt.datasets.make_corpus(1500, 8, 600, 80, alpha=0.2, beta=0.05, effect=0)


@pytest.fixture(scope="module")
def small():
    return tt.datasets.make_corpus(150, 6, 300, 40)


def everything(model):
    return [model.topic_word, model.doc_topic, model.alpha, model.beta, model.theta_draws]


def assert_identical(first, second):
    assert all(map(torch.equal, everything(first), everything(second)))
    assert first.history == second.history


def matched(model, corpus):
    """The fitted topic for each planted one, and their distances in total variation."""
    distances = np.abs(corpus.topic_word[:, None] - model.topic_word.cpu().numpy()).sum(-1) / 2
    rows, columns = linear_sum_assignment(distances)
    return columns, distances[rows, columns]


def test_planted_topics_shares_and_priors_are_recovered(planted):
    model = tt.LDA(8, beta="auto").fit(planted)
    order, distances = matched(model, planted)
    assert distances.max() < 0.06
    assert np.abs(model.doc_topic.cpu().numpy()[:, order] - planted.doc_topic).mean() < 0.025
    np.testing.assert_allclose(model.alpha.cpu(), 0.2, rtol=0.15)
    assert model.beta.item() == pytest.approx(0.05, rel=0.25)

    # The draws are a posterior: their central half holds the truth half the time.
    low, high = np.quantile(
        model.theta_draws.cpu().numpy()[..., order], [0.25, 0.75], 0, method="weibull"
    )
    assert ((low < planted.doc_topic) & (planted.doc_topic < high)).mean() == pytest.approx(
        0.5, abs=0.04
    )


@pytest.mark.parametrize("num_topics", [5, 20])
def test_no_seed_leaves_two_planted_topics_joined(num_topics):
    corpus = tt.datasets.make_corpus(2000, num_topics, 1000, 40, alpha=0.05)
    batch = tt.LDA(num_topics, seed=range(8)).fit(corpus, iters=300)
    assert max(matched(batch.replica(i), corpus)[1].max() for i in range(8)) < 0.2


def test_one_topic_survives_from_each_of_scipys_ward_groups():
    counts = np.random.default_rng(0).multinomial(
        10**7, np.random.default_rng(1).dirichlet([1] * 6, 30)
    )
    expected = fcluster(ward(np.sqrt(counts)), 7, "maxclust")
    assert sorted(expected[survivors(torch.tensor(counts.T), 7)]) == list(range(1, 8))


def test_too_few_topics_share_the_themes_evenly():
    corpus = tt.datasets.make_corpus(1500, 24, 2000, 100, effect=0)
    shares = tt.LDA(8, seed=range(4)).fit(corpus, iters=200).doc_topic.mean(1)
    assert (shares.std(1) / shares.mean(1)).mean() < 0.25


def test_many_topics_take_the_sparse_loop_and_recover_too():
    corpus = tt.datasets.make_corpus(3000, 256, 4000, 60, alpha=0.005, beta=0.002, effect=0)
    distances = matched(tt.LDA(256).fit(corpus, iters=150), corpus)[1]
    assert np.quantile(distances, 0.85) < 0.25  # from 700 tokens each; unrelated topics are at 1


def test_alpha_is_asymmetric_where_the_truth_is():
    corpus = tt.datasets.make_corpus(2000, 4, 300, 60, alpha=0.3, effect=1.5)
    corpus, truth = corpus[corpus.metadata["treatment"] == 1], corpus
    model = tt.LDA(4).fit(corpus)
    alpha = model.alpha[matched(model, truth)[0]]
    assert alpha[0] > 3 * alpha[2] > 6 * alpha[1]


def test_beta_per_word_follows_how_widely_words_are_shared():
    documents = [[*toy_data.GROUPS[i % 3], "common"] * 3 for i in range(60)]
    model = tt.LDA(3, beta="per_word").fit(documents)
    assert model.beta.shape == (19,)
    assert model.vocabulary[model.beta.argmax()] == "common"


@pytest.mark.parametrize("iters", [1, 2, 7, 39, 205])
def test_any_number_of_sweeps_learns_the_priors(small, iters):
    model = tt.LDA(6, beta="auto").fit(small, iters=iters)
    assert model.history.iterations[-1] == iters
    assert len(model.alpha.unique()) == 6
    assert model.beta != 0.01
    assert len(model.theta_draws) == min(25, max(1, iters // 5))


def test_a_short_fit_does_not_claim_convergence(planted):
    assert not tt.LDA(30).fit(planted, iters=30).history.converged


def test_running_out_of_sweeps_warns(planted, monkeypatch):
    monkeypatch.setattr(Schedule, "of", lambda iters: Schedule(0, 0, 8, 2, 1, True))
    with pytest.warns(UserWarning, match="still improving after 8 sweeps"):
        tt.LDA(8).fit(planted)


def test_fixed_priors_stay_and_wrong_ones_are_named(small):
    model = tt.LDA(6, alpha=0.25, beta=0.5).fit(small, iters=20)
    assert (model.alpha.tolist(), model.beta.item()) == ([0.25] * 6, 0.5)
    for wrong in [{"alpha": 0}, {"alpha": np.nan}, {"alpha": "auto"}, {"beta": -1}, {"beta": "x"}]:
        with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
            tt.LDA(3, **wrong)


@pytest.mark.parametrize("num_topics", [3, 300])
@pytest.mark.parametrize(("alpha", "beta"), [(1e-6, 1e-6), (1e6, 1e6), (1e-6, 1e6), (1e6, 1e-6)])
def test_extreme_priors_give_probabilities(toy, num_topics, alpha, beta):
    model = tt.LDA(num_topics, alpha=alpha, beta=beta).fit(toy, iters=20)
    for rows in (model.topic_word, model.doc_topic, model.theta_draws, model.transform(toy)):
        torch.testing.assert_close(rows.sum(-1), torch.ones_like(rows[..., 0]))


def test_a_nan_raises_and_leaves_the_model_as_it_was(toy, monkeypatch):
    model = tt.LDA(3).fit(toy, iters=10)
    before = model.topic_word.clone()
    monkeypatch.setattr(FlatBeta, "update", lambda self, counts, active: active * torch.nan)
    with pytest.raises(FloatingPointError, match="not finite by sweep 8"):
        model.fit(toy[:5], iters=10)
    assert torch.equal(model.topic_word, before)
    assert len(model.doc_topic) == 60


def test_more_topics_than_tokens_warns():
    with pytest.warns(UserWarning, match="num_topics is 5 but the corpus has 2 tokens"):
        assert tt.LDA(5).fit([["a", "b"]], iters=5).doc_topic.shape == (1, 5)


@pytest.mark.parametrize("num_topics", [6, 260])
@pytest.mark.parametrize("beta", [0.01, "per_word"])
def test_threads_and_blocks_change_no_bit(planted, threads, monkeypatch, num_topics, beta):
    threads(2)
    expected = tt.LDA(num_topics, beta=beta).fit(planted, iters=100)
    everything(expected)
    threads(1)
    assert_identical(tt.LDA(num_topics, beta=beta).fit(planted, iters=100), expected)
    monkeypatch.setattr(chain, "BLOCK_TOKENS", 25_000)
    monkeypatch.setattr(draws, "BLOCK_CELLS", 30_000)
    assert_identical(tt.LDA(num_topics, beta=beta).fit(planted, iters=100), expected)


@pytest.mark.parametrize(("num_topics", "beta"), [(13, 0.01), (21, "auto"), (33, "per_word")])
def test_each_seed_stops_on_its_own_and_equals_its_solo_fit(small, num_topics, beta):
    batch = tt.LDA(num_topics, beta=beta, seed=range(5)).fit(small)
    assert len({history.iterations[-1] for history in batch.history}) > 1
    for seed in range(5):
        assert_identical(batch.replica(seed), tt.LDA(num_topics, beta=beta, seed=seed).fit(small))


def test_fitting_keeps_the_thread_count_and_importing_is_light():
    code = """if True:
        import sys, torch, torchtopic as tt
        print(sorted({"numba", "pandas", "scipy.sparse", "triton", "typer"} & set(sys.modules)))
        torch.set_num_threads(2)
        tt.LDA(2, device="cpu").fit([["a", "b"] * 999] * 99, iters=2)
        print(torch.get_num_threads())"""
    assert python("-c", code, NUMBA_NUM_THREADS="3").split() == ["[]", "2"]


def test_eight_lanes_give_what_this_machine_gives(small, tmp_path):
    from torchtopic_kernels.lanes import LANES

    if LANES == 8:
        pytest.skip("this machine has eight lanes itself")
    small.save(tmp_path / "corpus")
    code = """if True:
        import sys, torchtopic as tt
        tt.LDA(11, device="cpu").fit(tt.Corpus.load(sys.argv[1]), iters=10).save(sys.argv[2])"""
    cpu = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    python("-c", code, tmp_path / "corpus", tmp_path / "model", **cpu)
    assert_identical(
        tt.load(tmp_path / "model", "cpu"), tt.LDA(11, device="cpu").fit(small, iters=10)
    )


class TestDraws:
    def test_they_survive_saving_and_average_to_the_shares(self, small, tmp_path):
        model = tt.LDA(6).fit(small)
        model.save(tmp_path)
        assert model.theta_draws.shape == (25, 150, 6)
        assert torch.equal(tt.load(tmp_path).theta_draws, model.theta_draws)
        assert (model.theta_draws.mean(0) - model.doc_topic).abs().mean() < 0.01

    def test_an_empty_row_has_the_prior_mean_in_every_draw(self):
        model = tt.LDA(2).fit([["a", "b"], [], ["c", "d"]], iters=20)
        torch.testing.assert_close(
            model.theta_draws[:, 1], (model.alpha / model.alpha.sum()).expand(4, 2)
        )

    def test_not_keeping_them_changes_nothing_else(self, small):
        model = tt.LDA(6).fit(small, iters=20, keep_theta_draws=False)
        assert model.theta_draws is None
        assert torch.equal(model.doc_topic, tt.LDA(6).fit(small, iters=20).doc_topic)

    def test_past_the_budget_they_are_drawn_again(self, small, monkeypatch, tmp_path):
        kept = tt.LDA(6).fit(small).theta_draws
        monkeypatch.setattr(draws, "BUDGET", 1000)
        model = tt.LDA(6).fit(small)
        assert model.kept.numel() == 0
        assert (model.theta_draws.mean(0) - kept.mean(0)).abs().mean() < 0.015
        assert model.theta_draws.std(0).mean() / kept.std(0).mean() == pytest.approx(1, abs=0.1)
        model.save(tmp_path)
        with pytest.raises(ValueError, match="draw_theta"):
            _ = tt.load(tmp_path).theta_draws
        assert torch.equal(tt.load(tmp_path).draw_theta(small), model.theta_draws)


class TestEngine:
    def start(self, corpus, sizes, seeds, **options):
        width = -(-max(sizes) // 8) * 8
        alpha = 0.3 * (torch.arange(width) < torch.tensor(sizes)[:, None])
        multiplicity = options.get("multiplicity")
        prior = SharedAlpha(alpha, corpus.doc_lengths, learn=True, multiplicity=multiplicity)
        beta = FlatBeta(torch.full((len(sizes), 1), 0.01), torch.ones(len(sizes)), learn=True)
        state = chain.Chain(corpus.tokens, sizes, seeds, prior, CPU, **options)
        return gibbs.Gibbs(state, beta, Schedule.of(100), keep_draws=False)

    def test_seeds_may_differ_in_k(self, small):
        together = self.start(small, [5, 300, 19], [1, 2, 3]).run("", False)
        for i, size in enumerate([5, 300, 19]):
            alone = self.start(small, [size], [i + 1]).run("", False)
            assert torch.equal(together.topic_word()[i, :size], alone.topic_word()[0, :size])
            assert torch.equal(together.doc_topic()[i, :, :size], alone.doc_topic()[0, :, :size])

    def test_documents_that_count_zero_times_teach_nothing(self, small):
        times = (torch.arange(150) < 100).int()[None]
        resampled = self.start(small, [6], [1], multiplicity=times).run("", False)
        literal = self.start(small[:100], [6], [1]).run("", False)
        assert torch.equal(resampled.topic_word(), literal.topic_word())
        assert torch.equal(resampled.doc_topic()[:, :100], literal.doc_topic())

    def test_a_copy_resumes_where_it_was(self, small):
        run = self.start(small, [6], [1])
        for _ in range(7):
            run.step()
        resumed = copy.deepcopy(run).run("", False)
        assert torch.equal(
            resumed.doc_topic(), self.start(small, [6], [1]).run("", False).doc_topic()
        )

    def test_the_priors_reach_the_maximum_of_the_likelihood_they_report(self, small):
        run = self.start(small, [6], [1]).run("", False)
        state, words = run.chain, run.chain.counts[0, :, :6].numpy().T
        docs = np.zeros((150, 6))
        np.add.at(docs, (np.repeat(np.arange(150), small.doc_lengths), state.topics[0][0]), 1)

        def evidence(counts, prior):
            prior = np.broadcast_to(prior, counts.shape[1])
            by_row = gammaln(prior.sum()) - gammaln(counts.sum(1) + prior.sum())
            return by_row.sum() + (gammaln(counts + prior) - gammaln(prior)).sum()

        for _ in range(30):
            reported = state.learn(run.prior, run.active).sum().item()
        best = minimize(
            lambda logs: -evidence(docs, np.exp(logs[:6])) - evidence(words, np.exp(logs[6])),
            np.full(7, -2.0),
        )
        learned = [*state.document_prior.value[0, :6], run.prior.value.item()]
        np.testing.assert_allclose(learned, np.exp(best.x), rtol=1e-3)
        assert reported == pytest.approx(-best.fun, rel=1e-6)


class TestMemory:
    def test_five_billion_cells_fit_in_under_a_gigabyte(self):
        code = """if True:
            import resource, numpy as np, scipy.sparse as sp, torchtopic as tt
            peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            rows, before = np.arange(100_000), peak()
            counts = sp.csr_matrix((np.ones(len(rows)), (rows, rows // 2)))
            corpus = tt.Corpus.from_counts(counts, [f"w{i}" for i in range(50_000)])
            model = tt.LDA(3, device="cpu").fit(corpus, iters=10)
            model.topic_table(), model.coherence()
            print(len(model.transform(corpus)), peak() - before)"""
        rows, growth = map(int, python("-c", code).split())
        assert rows == 100_000
        assert growth < (2**30 if sys.platform == "darwin" else 2**20)

    def test_a_fit_that_cannot_fit_says_so_first(self, planted):
        with pytest.raises(ValueError, match=r"needs about [\d,]+ bytes.*num_topics"):
            tt.LDA(8000, seed=range(100_000)).fit(planted)
