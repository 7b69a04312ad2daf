"""A line on each term of a report, for a reader who knows no graph theory."""

from lapwave.data.metrics import metric_name
from lapwave.learn.evaluation.summary import Summary

_METRICS = {
    "accuracy": "The share of cases that get the right answer.",
    "balanced_accuracy": "The share of each class's cases that get the right answer, averaged over the classes.",
    "roc_auc": (
        "The chance that a true case is ranked above a false one, both picked at random: 0.5 is guessing, and 1 is "
        "perfect."
    ),
    "average_precision": (
        "With the cases ranked by the probability of the rarer class: the share that truly have it among those ranked "
        "at or above a true one, on average. Guessing gives that class's share of all cases, and 1 is perfect."
    ),
    "macro_f1": (
        "How well each class or label is found without false alarms, from 0 to 1. Rare ones count as much as common "
        "ones."
    ),
    "micro_f1": "How well labels are found without false alarms, from 0 to 1, with all labels counted together.",
    "r2": "The share of the variation in the values that is predicted: 0 is always giving the mean, and 1 is perfect.",
    "rmse": "The root of the mean squared error, in the target's unit. Large errors weigh most. Lower is better.",
    "mae": "The mean size of an error, in the target's unit. Lower is better.",
    "ndcg@20": "How near the top of each list of 20 the hidden links stand: 0 if none is listed, and 1 if they lead.",
    "recall@20": "The share of a user's or node's hidden links that are among its first 20 suggestions, on average.",
    "skill": "The share of the last value's squared error that a forecast removes: 0 is no better, and 1 is perfect.",
    "hits@10": "The share of hidden links that rank above all but 9 of the unlinked pairs.",
    "hits@50": "The share of hidden links that rank above all but 49 of the unlinked pairs.",
}
_BASELINES = {
    "no graph": (
        "The best that was found from each node's own columns alone, by a linear model, boosted trees or a network "
        "without edges. With no columns, it gives every node the same answer."
    ),
    "no edges": (
        "The best that was found from each graph's size and its nodes' columns alone, by a linear model, boosted "
        "trees or the same networks without edges."
    ),
    "fingerprints and descriptors": "Boosted trees on RDKit's measures of a molecule and counts of its small parts.",
    "label propagation": "The known answers, passed along the edges from neighbour to neighbour. It reads no columns.",
    "boosted trees": "Many small decision trees, on a node's columns and the averages of those around it.",
    "common neighbours": "The number of neighbours that two nodes share.",
    "Adamic-Adar": "Shared neighbours, of which one with many links counts a little less.",
    "resource allocation": "Shared neighbours, of which one with many links counts much less.",
    "paths of three edges": "The ways from one node to the other in three steps, such as user, item, user, item.",
    "recent activity": "The two nodes' numbers of recent edges, multiplied: the active are matched with the active.",
    "popularity": "Those with the most links are suggested to all.",
    "item neighbours": "The items that share the most users with those of the history, allowing for popularity.",
    "EASE": "Each item is predicted from all the others by ridge regression, whose penalty is tuned on validation.",
}
_FOR_FORECASTS = {
    "no graph": "The same kinds of model, given each sensor's own past and the mean of all sensors, but no edges.",
    "last value": "The sensor's latest reading, repeated.",
    "last season": "The sensor's reading one period earlier, such as at the same hour of the day before.",
}
# By words in a name on the leaderboard.
_CANDIDATES = {
    "without edges": "The same kind of model, given each node's inputs but no links.",
    "constant": "One answer for every case: the classes' shares in training, or the mean.",
    "linear model": "Logistic or ridge regression: a weighted sum of the inputs.",
    "extra trees": "Many decision trees with cuts drawn at random, whose answers are averaged.",
    "filtered features": "A node's columns, and their averages over those one, two and four links away.",
    "roles": "How a node and its neighbours are linked: their numbers of links and triangles, and depth in the core.",
    "spectral coordinates": "Numbers that say where a node lies in the graph. They are alike within a community.",
    "known labels": "The answers that are known for other nodes nearby are among the inputs.",
    "Gaussian process": "A weighted sum over the molecules of training, in which the most similar ones count most.",
    "sehgnn": "A network that reads each path of keys apart, and then weighs the paths against each other.",
    "regression on the paths": "A weighted sum of the counts and means of the rows that each case leads to.",
    "robust": "Trained on the size of its errors and not on their squares, so that a few wild values count less.",
    "polynomial": "A filter with fitted coefficients. The number is the power by which it damps popular items.",
    "low-rank": "A filter that keeps only the strongest patterns of taste. If weighted, a link counts more than a gap.",
    "LightGCN": "A network that learns a vector for each item, and averages those over the graph.",
    "mix of simple forecasts": "A weighted mean of the last value, recent means, drifts and earlier seasons.",
    "reservoir": "A small network that reads a fixed, random memory of each sensor's past and of its neighbours'.",
    "stgcn": "A network that filters over time and over the graph in turns.",
    "own module": "The network that was passed to the estimator in Python.",
}
_GENERAL = {
    "node, edge, graph": "A thing, such as a customer or an atom; a link between two things; and all of them together.",
    "training, validation, test": (
        "Three separate sets of cases with known answers. The model learns from the first, is chosen and tuned on the "
        "second, and is scored on the third, which it has not seen. Only then may it learn from that too."
    ),
    "95% interval": "The range in which a score would probably lie with other test cases of the same kind.",
    "network, epoch": "A neural network, which mixes a node's inputs with its neighbours'; one pass of its training.",
    "gcn, sage, gin, …": "Kinds of network. After a name, 2 × 64 means two layers of 64 numbers for each node.",
    "loss, Brier score": "How wrong a network still is; the Brier score is the squared error of its probabilities.",
}


def explain_metric(metric: str) -> str:
    return _METRICS.get(metric, "")


def terms(summary: Summary) -> list[tuple[str, str]]:
    """The terms that this summary's report uses, each with its meaning."""
    scored = [*summary["scores"].values(), *(each["scores"] for each in summary["targets"])]
    metrics = dict.fromkeys(metric for scores in scored for metric in scores)
    tried = [entry["model"] for entry in summary["leaderboard"]]
    baselines = _BASELINES | _FOR_FORECASTS if summary["times"] else _BASELINES
    return [
        *_GENERAL.items(),
        *((words, meaning) for words, meaning in _CANDIDATES.items() if any(words in name for name in tried)),
        *((metric_name(metric), _METRICS[metric]) for metric in metrics if metric in _METRICS),
        *((name, baselines[name]) for name in summary["baselines"] if name in baselines),
    ]
