"""A federated detector in torch. Only `module` is required.

fogward federate examples/federated_torch.py:Network --dataset generator
"""

import torch
from torch import nn

from fogward_lab.federated import TorchDetector


class Network(TorchDetector):
    epochs = 1
    batch_size = 32

    def module(self, dimension):
        return nn.Sequential(
            nn.Linear(dimension, 64),
            nn.BatchNorm1d(64),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(64, 1),
        )

    def optimizer(self, module):
        return torch.optim.SGD(module.parameters(), lr=0.05, momentum=0.9)
