"""The reduce and cluster stages, against their references."""

import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import cophenet, single
from scipy.spatial.distance import cdist, squareform
from sklearn.datasets import load_digits, make_moons
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score, silhouette_samples

from torchtopic.embedding import neighbours as search
from torchtopic.embedding.reducers import Reducer, principal_components
from torchtopic.embedding.umap import curve, fuzzy_graph
from torchtopic.embedding.vectors import Vectors
from torchtopic.metrics.density import dbcv, disco
from torchtopic.models.arguments import device_of
from torchtopic.nn.kmeans import kmeans
from torchtopic_kernels.density import dendrogram, hdbscan

DEVICE = device_of(None)


@pytest.fixture(scope="module")
def digits():
    noise = np.random.default_rng(0).normal(0, 0.01, (900, 64))  # which breaks ties
    return torch.from_numpy(load_digits().data[:900] + noise).float()


@pytest.mark.parametrize("exact", [True, False])
def test_neighbours_are_the_nearest(digits, monkeypatch, exact):
    if not exact:
        for name, value in {"EXACT_ON_CPU": 0, "EXACT_ON_DEVICE": 0, "CELL_SIZE": 30}.items():
            monkeypatch.setattr(search, name, value)
    squares, rows = (own.cpu().numpy() for own in search.neighbours(digits.to(DEVICE), 5))
    true = cdist(digits, digits, "sqeuclidean")
    np.testing.assert_allclose(squares, np.take_along_axis(true, rows, 1), atol=0.01)
    assert (rows == true.argsort(1)[:, 1:6]).mean() > (0.999 if exact else 0.97)


def test_the_graph_and_the_curve_are_umap_learns(digits):
    umap = pytest.importorskip("umap.umap_")
    true = cdist(digits, digits).astype(np.float32)
    given = {
        "knn_indices": true.argsort(1)[:, :15].copy(),
        "knn_dists": np.sort(true)[:, :15].copy(),
    }
    wanted = umap.fuzzy_simplicial_set(digits.numpy(), 15, None, "euclidean", **given)[0].toarray()
    squares, rows = search.neighbours(digits.to(DEVICE), 14)
    sources, targets, weights = (own.cpu() for own in fuzzy_graph(squares.sqrt(), rows))
    found = np.zeros_like(wanted)
    found[sources, targets] = weights
    assert np.abs(found - wanted).sum() < 1e-3 * wanted.sum()
    for min_dist in (0.0, 0.1, 0.5, 1.0):
        assert curve(min_dist) == pytest.approx(umap.find_ab_params(1, min_dist), rel=1e-3)


def test_the_layout_keeps_neighbours_together(digits):
    vectors = Vectors(digits)
    found = [
        trustworthiness(
            digits[vectors.distinct[0]],
            Reducer.of(name, 15, 2, 0.1, "euclidean")(vectors, 0, DEVICE).cpu(),
        )
        for name in ("umap", "pca")
    ]
    assert found[0] > 0.98 > 0.9 > found[1]


def test_principal_components_and_kmeans(digits):
    found = principal_components(digits - digits.mean(0), 3)
    np.testing.assert_allclose(found.abs(), np.abs(PCA(3).fit_transform(digits)), atol=0.01)
    truth = torch.arange(600) % 12
    points = 19 * torch.eye(12)[truth] + torch.randn(
        600, 12, generator=torch.Generator().manual_seed(0)
    )
    centres, labels = (own.cpu() for own in kmeans(points.to(DEVICE), 12, 0))
    assert adjusted_rand_score(truth, labels) == 1
    torch.testing.assert_close(centres[labels[0]], points[truth == 0].mean(0))


@pytest.fixture
def moons():
    points, labels = make_moons(300, noise=0.05, random_state=0)
    labels[(labels == 1) & (points[:, 0] > 1.5)] = 2
    noise = np.random.default_rng(0).uniform(-1, 2, (30, 2))
    return np.concatenate([points, noise]), np.append(labels, [-1] * 30)


@pytest.mark.parametrize(
    ("size", "width", "samples"), [(2, 1, 1), (33, 2, 32), (700, 5, 1), (700, 40, 10)]
)
def test_the_spanning_tree_is_the_least(threads, size, width, samples):
    points, found = np.random.default_rng(0).integers(9, size=(size, width)) * 1e30, []  # many ties
    for count in (1, 2):
        threads(count)
        found.append(dendrogram(points, samples))
    assert all(map(np.array_equal, *found))
    wanted = dendrogram(points, samples, backend="reference")
    np.testing.assert_allclose(found[0].heights, wanted.heights, rtol=1e-5)
    np.testing.assert_allclose(found[0].cores, wanted.cores, rtol=1e-5)


@pytest.mark.parametrize(("least", "samples"), [(10, 10), (5, 1), (40, 3)])
def test_clusters_are_the_hdbscan_packages(digits, least, samples):
    """But for ties, which either breaks in its own way."""
    package = pytest.importorskip("hdbscan").HDBSCAN(
        least, samples, approx_min_span_tree=False, algorithm="generic"
    )
    points = PCA(6).fit_transform(digits.double())
    wanted, found = package.fit_predict(points), hdbscan(points, least, samples)
    assert wanted.max() > 2
    assert adjusted_rand_score(wanted, found) > (0.97 if samples > 1 else 0.9999)


def test_dbcv_is_hdbscans(moons):
    validity_index = pytest.importorskip("hdbscan.validity").validity_index
    assert dbcv(*moons) == pytest.approx(validity_index(*moons), abs=1e-6)
    assert np.isnan(dbcv(moons[0], np.zeros(330, int)))


def test_disco_follows_its_definition(moons):
    points, labels = moons
    distances = cdist(points, points)
    cores, member = np.sort(distances)[:, 4], labels >= 0
    reach = np.maximum(distances, np.maximum.outer(cores, cores))
    linked = squareform(cophenet(single(squareform(reach, checks=False))))
    scores = list(
        silhouette_samples(linked[member][:, member], labels[member], metric="precomputed")
    )
    for i in np.flatnonzero(~member):
        pairs = [
            (own, cores[labels == k].max())
            for k in range(3)
            for own in (cores[i], linked[i, labels == k].min())
        ]
        scores.append(min((a - b) / max(a, b) for a, b in pairs))
    assert disco(points, labels) == pytest.approx(np.mean(scores), abs=1e-6)
    assert disco(points, labels.clip(max=1)) > disco(points, labels)
