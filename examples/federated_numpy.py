"""A federated detector in numpy: a network with one hidden layer, trained by SGD.

fogward federate examples/federated_numpy.py:Network --dataset generator
"""

import numpy as np

from fogward_lab.federated import NumpyDetector

UNITS, BATCH, EPOCHS, LEARNING_RATE = 32, 32, 2, 0.1


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


class Network(NumpyDetector):
    def initial_parameters(self, dimension, random):
        first = random.normal(0, dimension**-0.5, (dimension, UNITS))
        return [first, np.zeros(UNITS), random.normal(0, UNITS**-0.5, UNITS), np.zeros(1)]

    def train(self, parameters, features, labels, random):
        w1, b1, w2, b2 = parameters
        for start in [*range(0, len(labels), BATCH)] * EPOCHS:
            x, y = features[start : start + BATCH], labels[start : start + BATCH]
            hidden = np.tanh(x @ w1 + b1)
            error = LEARNING_RATE * (sigmoid(hidden @ w2 + b2) - y) / len(y)
            back = np.outer(error, w2) * (1 - hidden**2)
            w1, b1 = w1 - x.T @ back, b1 - back.sum(axis=0)
            w2, b2 = w2 - hidden.T @ error, b2 - error.sum()
        return [w1, b1, w2, b2]

    def scores(self, parameters, features):
        w1, b1, w2, b2 = parameters
        return sigmoid(np.tanh(features @ w1 + b1) @ w2 + b2)
