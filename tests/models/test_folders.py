"""A saved folder is whole or refused, and saving destroys nothing."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import torchtopic as tt
from torchtopic.data import folders

from .. import toy as toy_data

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture
def saved(toy, tmp_path):
    tt.LDA(3).fit(toy, iters=10).save(tmp_path / "model")
    return tmp_path / "model"


def edit(folder, name="model.json", **changes):
    """Change a manifest and mend its checksum, to reach the checks behind that one."""
    content = {**json.loads((folder / name).read_text()), **changes}
    (folder / name).write_text(json.dumps({**content, "checksum": folders._signature(content)}))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("version", sorted(path.name for path in FORMATS.iterdir()))
def test_every_released_format_opens_whole(version):
    corpus, model = tt.Corpus.load(FORMATS / version / "corpus"), tt.load(FORMATS / version / "lda")
    assert corpus.texts == toy_data.texts()
    assert corpus.metadata.to_dict("list") == toy_data.table()[["g", "x"]].to_dict("list")
    assert corpus.tokens.positions.tolist() == list(range(12)) * 60
    assert sorted(map(sorted, model.top_words(6))) == sorted(map(sorted, toy_data.GROUPS))
    torch.testing.assert_close(model.transform(corpus.texts), model.doc_topic, rtol=0, atol=0.05)
    assert (model.theta_draws.mean(0) - model.doc_topic).abs().mean() < 0.05
    assert model.history.iterations[-1] == 50


def test_the_current_format_is_among_them():
    assert (FORMATS / str(folders.FORMAT_VERSION)).is_dir()


@pytest.mark.parametrize("name", ["model.json", "tensors.safetensors"])
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_truncated_file_is_named(saved, name, share):
    whole = (saved / name).read_bytes()
    (saved / name).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ValueError, match=f"{name} .*cut short"):
        tt.load(saved)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 99}, "version 99.*Upgrade"),
        ({"format": "other"}, "another program"),
        ({"model": "os.system"}, "kind of model"),
        ({"vocabulary": ["one"]}, "'topics'.* do not fit"),
        ({"settings": {"num_topics": 4}}, "do not fit"),
        ({"settings": {"num_topics": 3, "colour": 1}}, "colour"),
        ({"sizes": {}}, "lacks 'documents'"),
        ({"files": {"../secret": 1}}, "missing"),
    ],
)
def test_an_edited_manifest_is_refused(saved, changes, message):
    edit(saved, **changes)
    with pytest.raises(ValueError, match=message):
        tt.load(saved)


def test_a_changed_word_is_noticed(saved):
    (saved / "model.json").write_text((saved / "model.json").read_text().replace("apple", "zebra"))
    with pytest.raises(ValueError, match="model.json was changed"):
        tt.load(saved)


def test_foreign_things_are_refused(saved, toy, tmp_path):
    toy.save(tmp_path / "corpus")
    with pytest.raises(ValueError, match="not a torchtopic model: it has no model.json"):
        tt.load(tmp_path / "corpus")
    with pytest.raises(ValueError, match="Load .*model"):
        tt.load(tmp_path)
    with pytest.raises(ValueError, match="not a torchtopic corpus"):
        tt.Corpus.load(saved)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        tt.load(tmp_path / "nowhere")
    tt.LDA(3, seed=9).fit(toy, iters=10).save(tmp_path / "other")
    shutil.copy(tmp_path / "other/tensors.safetensors", saved)
    with pytest.raises(ValueError, match="tensors.safetensors .*changed"):
        tt.load(saved)


def test_numbers_that_kernels_index_by_are_checked(saved, toy, tmp_path):
    tensors = {name: t.clone() for name, t in load_file(saved / "tensors.safetensors").items()}
    save_file({**tensors, "kept": tensors["kept"] + 100}, saved / "tensors.safetensors")
    edit(saved, files={})
    with pytest.raises(ValueError, match="damaged"):
        _ = tt.load(saved).theta_draws

    toy.save(folder := tmp_path / "corpus")
    np.save(folder / "words.npy", toy.tokens.words + 1)
    files = {name: folders._checksum(folder / name) for name in ("words.npy", "offsets.npy")}
    edit(folder, "corpus.json", files=files)
    with pytest.raises(ValueError, match="do not agree"):
        tt.Corpus.load(folder)


def test_saving_replaces_our_files_and_no_others(saved, toy, tmp_path):
    (saved / "notes.txt").write_text("mine")
    model = tt.LDA(2).fit(toy, iters=5)
    model.save(saved)
    assert (tt.load(saved).num_topics, (saved / "notes.txt").read_text()) == (2, "mine")

    (tmp_path / "model.json").write_text('{"mine": 1}')
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="did not write"):
        model.save(tmp_path)
    with pytest.raises(ValueError, match="is a file"):
        model.save(saved / "notes.txt" / "model")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(("folder", "nth"), [("new", 0), *(("model", n) for n in range(4))])
def test_an_interrupted_save_changes_nothing(saved, toy, tmp_path, monkeypatch, folder, nth, after):
    model, before, calls, rename = tt.LDA(2).fit(toy, iters=5), contents(tmp_path), [], Path.rename

    def interrupted(source, target):
        calls.append(source)
        if after or len(calls) != nth + 1:
            rename(source, target)
        if len(calls) == nth + 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.save(tmp_path / folder)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("folder", sorted(FORMATS.glob("*/models/*")), ids=lambda path: path.name)
def test_every_kind_of_model_opens_whole(folder):
    """Each was fitted to the toy table, whose rows it must still place as it did."""
    own = {"encoder": toy_data.encode} if folder.name in ("fastopic", *toy_data.CLUSTERED) else {}
    model, corpus = tt.load(folder, **own), tt.Corpus.from_dataframe(toy_data.table())
    torch.testing.assert_close(model.transform(corpus), model.doc_topic, rtol=0, atol=0.15)
    assert len(model.topic_table()) == len(model.coherence(corpus=corpus))
