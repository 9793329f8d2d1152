"""A fit that is stopped anywhere, and called again, ends as if it never was."""

import os
import sys

import pytest
import torch

import torchtopic as tt
from torchtopic.inference import checkpoints
from torchtopic.inference.chain import Chain

from . import engines
from .processes import python

pytestmark = pytest.mark.filterwarnings("ignore:The topics .* hold under", "ignore:.* picks K=")


@pytest.fixture(scope="module")
def corpus():
    return engines.corpus()


@pytest.fixture
def interrupted(monkeypatch):
    """Runs a call until it ends, with a Ctrl-C after a few steps more each time."""
    offer, steps = checkpoints.Stage.offer, []

    def offered(stage, finished):
        steps.append(None)
        stage.due = 0 if (stop := len(steps) ** 0.5 % 1 == 0) else stage.due
        offer(stage, finished)
        if stop:
            raise KeyboardInterrupt

    def run(call):
        monkeypatch.setattr(checkpoints.Stage, "offer", offered)
        for stops in range(99):
            try:
                found = call()
            except KeyboardInterrupt:
                continue
            assert stops > 0
            return found
        pytest.fail("It starts again each time.")

    return run


@pytest.mark.parametrize("case", engines.CASES)
def test_a_stopped_fit_resumes_bit_for_bit(case, corpus, interrupted, tmp_path):
    wanted = engines.fit(case, corpus, "cpu")
    found = interrupted(lambda: engines.fit(case, corpus, "cpu", checkpoint=tmp_path))
    engines.assert_same(found, wanted)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_fit_survives_being_killed_at_any_moment(tmp_path):
    kills, in_writes = map(
        int, python("-m", "tests.killed", tmp_path, CUDA_VISIBLE_DEVICES="").split()
    )
    assert kills > in_writes > 0


@pytest.mark.parametrize(
    "case", ["stm", "stm by minibatches", "online", "nmf by divergence", "etm"]
)
def test_going_on_equals_asking_for_more_at_first(case, corpus, tmp_path):
    engines.fit(case, corpus, "cpu", iters=7, checkpoint=tmp_path)
    found = engines.fit(case, corpus, "cpu", iters=13, checkpoint=tmp_path)
    engines.assert_same(found, engines.fit(case, corpus, "cpu", iters=13), 1e-30)


@pytest.mark.parametrize("case", engines.SAMPLERS)
def test_a_sampler_goes_on_from_its_last_state(case, corpus, tmp_path, monkeypatch):
    first = engines.fit(case, corpus, checkpoint=tmp_path)
    done = max(own.iterations[-1] for own in first.history)
    with pytest.raises(ValueError, match=f"go on with iters={done * 5 // 4 + 2} or more"):
        engines.fit(case, corpus, iters=done + 1, checkpoint=tmp_path)
    sweeps, burn_in = [], Chain.burn_in
    monkeypatch.setattr(Chain, "burn_in", lambda *own: sweeps.append(own[2]) or burn_in(*own))
    later = engines.fit(case, corpus, iters=5 * done, checkpoint=tmp_path)
    assert sweeps[: 3 * done] == list(range(done, 4 * done))
    for before, after in zip(first.history, later.history, strict=True):
        assert (after.objective[0], after.iterations[-1]) == (before.objective[0], 5 * done)
        assert after.iterations == sorted(set(after.iterations))


def test_another_fits_checkpoint_is_refused(corpus, tmp_path):
    def fit(size=3, documents=corpus, **changes):
        tt.STM(size).fit(
            documents, **{"prevalence": "~ x", "iters": 4} | changes, checkpoint=tmp_path
        )

    fit()
    moved = tt.Corpus(corpus.tokens, corpus.metadata.assign(x=corpus.metadata["x"].abs()))
    for changes, named in [
        ({"size": 4}, "'num_topics'"),
        ({"documents": corpus[1:]}, "'corpus'"),
        ({"documents": moved}, "'metadata'"),
        ({"prevalence": "~ year"}, "'prevalence'"),
        ({"iters": 3}, "made with iters=4"),
    ]:
        with pytest.raises(ValueError, match=named):
            fit(**changes)


def test_damage_is_named_and_no_code_is_run(corpus, tmp_path):
    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    engines.fit("stm", corpus, checkpoint=tmp_path)
    (file,) = tmp_path.glob("*/*.pt")
    whole = file.read_bytes()
    torch.save(Runs(), file)
    for content in (file.read_bytes(), whole[:-50], whole[:900] + b"damage" + whole[906:]):
        file.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            engines.fit("stm", corpus, checkpoint=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_full_disk_leaves_the_last_checkpoint_whole(corpus, tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    limits, write = resource.getrlimit(resource.RLIMIT_FSIZE), checkpoints.Stage._write

    def limited(stage, *arguments):
        resource.setrlimit(
            resource.RLIMIT_FSIZE, (2000, limits[1]) if stage.written == 5 else limits
        )
        try:
            write(stage, *arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "INTERVAL", 0)
        patch.setattr(checkpoints.Stage, "_write", limited)
        with pytest.raises(OSError, match="last one is whole: make room"):
            engines.fit("dmr", corpus, checkpoint=tmp_path)
    assert [path.name for path in tmp_path.glob("*/stage*")] == ["stage-0-5.pt"]
    engines.assert_same(engines.fit("dmr", corpus, checkpoint=tmp_path), engines.fit("dmr", corpus))


@pytest.mark.parametrize(
    "search",
    [
        lambda c, **own: tt.search_k(c, [2, 4], num_seeds=2, iters=20, **own).to_frame(),
        lambda c, **own: tt.select_k_topics(
            c, "ctm", k_grid=[2, 4], iters=6, stability_seeds=[1, 2],
            stability_resampling={"fraction": 0.8}, **own,
        ).to_frame(),
        lambda c, **own: tt.select_model(c, 3, runs=4, fraction=0.5, iters=120, **own).to_frame(),
    ],
)  # fmt: skip
def test_a_search_resumes(search, corpus, interrupted, tmp_path):
    wanted = search(corpus, device="cpu")
    assert interrupted(lambda: search(corpus, device="cpu", checkpoint=tmp_path)).equals(wanted)
