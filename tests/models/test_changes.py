"""Renaming topics, and training a fitted model further."""

import pickle

import pytest
import torch

import torchtopic as tt


def test_setting_one_name_renames_the_topic(toy):
    model = tt.LDA(3).fit(toy, iters=5)
    model.topic_names = ["a", "b", "c"]
    model.topic_names[-1] = "z"
    model.topic_names[:1] = ["x"]
    assert model.topic_table()["name"].tolist() == model.topic_names == ["x", "b", "z"]
    assert type(pickle.loads(pickle.dumps(model.topic_names))) is list


@pytest.mark.parametrize("kind", [tt.STM, tt.NMF])
def test_new_words_are_not_paired_with_the_old_shares(kind, toy, tmp_path):
    model = kind(3).fit(toy)
    kind(3).fit(toy).bfloat16().float().topic_table()
    optimiser = torch.optim.Adam(model.parameters(), 0.1)
    model(next(iter(toy.loader(9))))[:, 0].sum().backward()
    optimiser.step()
    model.save(tmp_path / "model")
    for own in (model, model.replica(0), tt.load(tmp_path / "model")):
        with pytest.raises(ValueError, match="trained further"):
            tt.write_report(own, toy, tmp_path / "report.html")
        with pytest.raises(ValueError, match="trained further"):
            tt.standard_errors(own, toy, formula="~ x", method="bootstrap")
        with pytest.warns(UserWarning, match="trained further"):
            own.topic_table()
    assert len(model.fit(toy).topic_table()) == 3


def test_a_warning_points_at_the_users_line():
    with pytest.warns(UserWarning, match="some topics are empty") as said:
        tt.LDA(9).fit(["rain snow"], iters=2)
    assert said[0].filename == __file__
