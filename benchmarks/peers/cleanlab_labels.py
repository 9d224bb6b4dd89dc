"""cleanlab's ranking of labels, from logistic regression in five folds at several strengths."""

import sys

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

features, labels, is_flipped = np.load(sys.argv[1]).values()
for strength in (1, 10, 100):
    head = LogisticRegression(C=strength, max_iter=500)
    scores = cross_val_predict(head, features, labels, cv=5, method="predict_proba")
    first = np.argsort(get_label_quality_scores(labels, scores))[: is_flipped.sum()]
    print(f"cleanlab, with C={strength}: {is_flipped[first].mean():.1%} are flips.")
