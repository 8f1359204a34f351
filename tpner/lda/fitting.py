"""LDA with a topic-word prior matrix, on scikit-learn's batch variational Bayes."""

import warnings
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import digamma, xlogy
from sklearn.cluster import KMeans
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from tpner.lda.topics import TopicWord

_KMEANS_RUN_COUNT = 10


def count_words(documents: Iterable[Iterable[str]], word_ids: Mapping[str, int]) -> csr_array:
    """Return occurrence counts (documents, words). Words outside `word_ids` are skipped."""
    rows = [[word_ids[word] for word in words if word in word_ids] for words in documents]
    columns = np.array([word_id for row in rows for word_id in row], dtype=np.int32)
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    counts = csr_array((np.ones(len(columns)), columns, offsets), shape=(len(rows), len(word_ids)))
    counts.sum_duplicates()
    return counts


def fit_lda(
    counts: csr_array,
    *,
    word_prior: NDArray[np.float64],
    initial_counts: NDArray[np.float64],
    alpha: float,
    passes: int,
    seed: int,
) -> NDArray[np.float64]:
    """Return expected counts plus prior (topics, words), in proportion to the paper's φ·θ.

    Args:
        counts: (documents, words)
        word_prior: (topics, words) Dirichlet prior on each topic's words.
        initial_counts: (topics, words) variational parameters before the first pass.
        alpha: Dirichlet prior on each document's topics.
    """
    # With no decay and a single batch, each `partial_fit` is one pass of batch variational Bayes.
    lda = LatentDirichletAllocation(
        n_components=len(word_prior),
        learning_decay=0,
        batch_size=counts.shape[0],
        total_samples=counts.shape[0],
        random_state=seed % 2**32,
    )
    # The constructor accepts only a scalar prior and no initial state, so the fitted attributes
    # are created and then replaced. That is undocumented; the planted-topic tests guard it.
    lda.partial_fit(counts[:1])
    lda.doc_topic_prior_, lda.topic_word_prior_ = alpha, word_prior
    lda.components_ = initial_counts.copy()
    totals = initial_counts.sum(axis=1, keepdims=True)
    lda.exp_dirichlet_component_ = np.exp(digamma(initial_counts) - digamma(totals))
    for _ in range(passes):
        lda.partial_fit(counts)
    return np.asarray(lda.components_)


def initialize_from_clusters(
    counts: csr_array, *, topic_count: int, seed: int
) -> NDArray[np.float64]:
    """Return (topics, words) counts of at most `topic_count` spectral clusters of the documents.

    On short texts, LDA from a random start ends in mixed topics that change with the seed.
    """
    # Dividing by the smoothed degrees keeps a large subject from taking every singular vector.
    lengths, frequencies = counts.sum(axis=1), counts.sum(axis=0)
    scaled = counts.multiply((frequencies + frequencies.mean()) ** -0.5)
    scaled = scaled.multiply((lengths + lengths.mean())[:, None] ** -0.5).tocsr()
    left, singular_values, _ = randomized_svd(scaled, 2 * topic_count, random_state=seed % 2**32)
    cluster_count = min(topic_count, counts.shape[0])
    kmeans = KMeans(cluster_count, n_init=1, random_state=np.random.RandomState(seed % 2**32))
    candidates = []
    # Few dimensions suit well-separated subjects, and more suit overlapping ones.
    for dimension_count in [topic_count, 2 * topic_count] * _KMEANS_RUN_COUNT:
        vectors = normalize((left * singular_values)[:, :dimension_count])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Equal rows
            cluster_ids = kmeans.fit_predict(vectors)
        candidates.append(np.asarray((np.unique(cluster_ids)[:, None] == cluster_ids) @ counts))
    return max(candidates, key=_compute_log_likelihood)


def _compute_log_likelihood(topic_counts: NDArray[np.float64]) -> float:
    """Return the log-likelihood of each cluster's words under its own word distribution."""
    return float(xlogy(topic_counts, normalize(topic_counts, norm="l1")).sum())


def rank_topic_words(
    topic_counts: NDArray[np.float64], vocabulary: Sequence[str], *, top: int, min_share: float
) -> list[list[TopicWord]]:
    """Rank each topic's words by P(word | topic) * P(topic | word), the latter over `min_share`."""
    probabilities = topic_counts / topic_counts.sum(axis=1, keepdims=True)
    shares = topic_counts / topic_counts.sum(axis=0)
    scores = np.where(shares > min_share, probabilities * shares, 0.0)
    return [
        [
            TopicWord(word=vocabulary[word_id], weight=round(float(weights[word_id]), 4))
            for word_id in np.argsort(-row.round(9), kind="stable")[:top].tolist()
            if row[word_id] > 0
        ]
        for row, weights in zip(scores, probabilities, strict=True)
    ]
