"""What a user would reach for instead of each feature, set to do the same job."""

import numpy as np
from sklearn.ensemble import BaggingRegressor
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from benchmarks.problems import Problem


def mlp_ensemble():
    """Ten networks of our size, step and batch that stop early, on both cores."""
    member = MLPRegressor(
        hidden_layer_sizes=(128, 128), learning_rate_init=4e-3, batch_size=128, early_stopping=True
    )
    bag = BaggingRegressor(member, 10, bootstrap=False, n_jobs=2, random_state=0)
    return make_pipeline(StandardScaler(), bag)


def spread(ensemble, X):
    scaled = ensemble[0].transform(X)
    bag = ensemble[1]
    members = zip(bag.estimators_, bag.estimators_features_, strict=True)
    each = np.array([member.predict(scaled[:, own]) for member, own in members])
    return each.mean(axis=0), each.std(axis=0)


def regression_scores(y, mean, sd):
    """All but adversarial group calibration, which `regression_metrics` leaves out too."""
    from uncertainty_toolbox import metrics

    metrics.get_all_accuracy_metrics(mean, y, verbose=False)
    metrics.get_all_average_calibration(mean, sd, y, 100, verbose=False)
    metrics.get_all_scoring_rule_metrics(mean, sd, y, 99, True, verbose=False)


def neighbour_distances(X, W):
    """With a quarter of the rows set aside, to turn distances into p-values."""
    aside, kept = np.split(X, [len(X) // 4])
    scaler = MinMaxScaler().fit(kept)
    index = NearestNeighbors(n_neighbors=3).fit(scaler.transform(kept))
    usual, new = (index.kneighbors(scaler.transform(each))[0].mean(axis=1) for each in (aside, W))
    return np.sort(usual).searchsorted(new)


def label_issues(X, y):
    """cleanlab, on four folds of a network like ours."""
    from cleanlab.filter import find_label_issues

    network = MLPClassifier(128, learning_rate_init=4e-3, batch_size=128, early_stopping=True)
    model = make_pipeline(StandardScaler(), network)
    probs = cross_val_predict(model, X, y, cv=4, method="predict_proba", n_jobs=2)
    return find_label_issues(y, probs, n_jobs=1)


def herding(X, partly, count):
    """It holds rows x rows, which rules out the larger pool."""
    from skactiveml.pool import MaxHerding

    return MaxHerding(random_state=0).query(X, partly, batch_size=count)


def study_of(trials, results):
    from benchmarks.optimisers import Optuna

    study = Optuna(Problem(dict.fromkeys(trials[0], (0.0, 1.0)), float, 0, 0), 0)
    study.tell(trials, results)
    return study
