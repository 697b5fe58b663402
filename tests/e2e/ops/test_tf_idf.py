import numpy as np
import pytest

from support.single_op import SingleOp

TOKENS = np.random.default_rng(3).integers(0, 3, (3, 25))


def vectorizer(tokens, **changes):
    attributes = {
        "mode": "TF",
        "min_gram_length": 1,
        "max_gram_length": 3,
        "max_skip_count": 2,
        "pool_int64s": [2, 0, 1, 2, 0, 0, 1, 0, 2, 2, 2, 2],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [3, 0, 5, 1, 4, 2],
        "weights": [0.5, 1.0, 1.5, 2.0, 2.5, 3.0],
    }
    return SingleOp("TfIdfVectorizer", tokens, **{**attributes, **changes})


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_modes(both, mode):
    vectorizer(TOKENS, mode=mode).gives(both)
    vectorizer(TOKENS[0].astype(np.int32), mode=mode, min_gram_length=2).gives(both)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ngram_counts": [0, 2, 40]}, "ngram_counts"),
        ({"ngram_indexes": [0, 1]}, "ngram_counts"),
        ({"ngram_indexes": [0, 1, 2, 3, 4, -1]}, "ngram_indexes holds -1"),
        ({"mode": "IDF", "weights": [1.0]}, "weights has 1"),
        ({"min_gram_length": 0}, "min_gram_length"),
    ],
)
def test_invalid(both, changes, message):
    vectorizer(TOKENS, **changes).is_refused(both, message)
