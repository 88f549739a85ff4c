"""Screen, fill and scale the features of a table, and fit a classifier to them."""

import sys

import numpy as np
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler

table = np.load(sys.argv[1])
X, y = table["X"], table["y"]

is_skewed = stats.skew(X, nan_policy="omit") > 1
X[:, is_skewed] = np.log1p(X[:, is_skewed])
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = make_pipeline(
    SimpleImputer(strategy="median"), RobustScaler(), PCA(20), LogisticRegression()
)
model.fit(X_train, y_train)

scaled = model[:2].transform(X_test)
summary = stats.describe(scaled)
outliers = (np.abs(stats.zscore(scaled)) > 4).any(axis=1)
print(model.score(X_test, y_test), summary.variance.mean(), outliers.mean(), sep="\n")
