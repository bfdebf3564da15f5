"""A small table that any detector can learn."""

import numpy as np
import pandas as pd

from fogward_lab.datasets.table import Table

CLASSES = np.array(["benign", "benign", "flood", "scan"], object)


def blobs(rows=400, seed=0):
    random = np.random.default_rng(seed)
    classes = CLASSES[np.arange(rows) % len(CLASSES)]
    features = {
        "size": np.exp(random.normal(3 + 4 * (classes == "flood"), 0.5)),
        "ports": random.normal(5 + 20 * (classes == "scan"), 1),
        "noise": np.where(random.random(rows) < 0.1, np.nan, random.random(rows)),
        "service": random.choice(["dns", "http", "mqtt"], rows),
    }
    return Table(pd.DataFrame(features), classes, classes != "benign", classes)


def write_blobs(path, rows=400, seed=0):
    table = blobs(rows, seed)
    table.features.assign(label=table.classes).to_csv(path, index=False)
    return path
