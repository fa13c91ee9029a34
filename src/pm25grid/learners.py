"""One interface to the two forests that the stages can use: ours and scikit-learn's."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from pm25grid.columns import Column
from pm25grid.errors import InputError
from pm25grid.files import read_json, write_json, writing

FORMAT = 1
PIECE = 1 << 16


@dataclass(frozen=True)
class ForestOptions:
    trees: int
    tried: int
    min_split: int = 6
    min_leaf: int = 1
    max_rows: int | None = None


class Forest(Protocol):
    def predict_grid(self, columns: Sequence[Column], threads: int = 1) -> np.ndarray: ...
    def predict_rows(
        self, columns: Sequence[Column], day: np.ndarray, cell: np.ndarray, threads: int = 1
    ) -> np.ndarray: ...
    def save(self, folder: Path) -> None: ...


@dataclass(frozen=True)
class Fit:
    forest: Forest
    importances: np.ndarray
    out_of_bag: np.ndarray | None


class SklearnForest:
    def __init__(self, trees: list[Any]) -> None:
        self.trees = trees

    def predict_grid(self, columns: Sequence[Column], threads: int = 1) -> np.ndarray:
        shape = len(columns[0].step), len(columns[0].pixel)
        day, cell = np.indices(shape, np.int32).reshape(2, -1)
        return self.predict_rows(columns, day, cell, threads).reshape(shape)

    def predict_rows(
        self, columns: Sequence[Column], day: np.ndarray, cell: np.ndarray, threads: int = 1
    ) -> np.ndarray:
        out = np.empty(len(day), np.float32)

        def predict(start: int) -> None:
            rows = slice(start, start + PIECE)
            table = np.stack([c.at(day[rows], cell[rows]) for c in columns], 1, dtype=np.float32)
            out[rows] = sum(tree.predict(table)[:, 0] for tree in self.trees) / len(self.trees)

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(predict, range(0, len(day), PIECE)))
        return out

    def save(self, folder: Path) -> None:
        states = [tree.__getstate__() for tree in self.trees]
        with writing(folder) as partial:
            partial.mkdir()
            for name in "nodes", "values":
                np.save(partial / f"{name}.npy", np.concatenate([state[name] for state in states]))
            sizes = [state["node_count"] for state in states]
            write_json(
                partial / "forest.json",
                {"format": FORMAT, "sizes": sizes, "columns": self.trees[0].n_features},
            )


def fit_forest(
    learner: Literal["forest", "sklearn"],
    columns: Sequence[Column],
    day: np.ndarray,
    cell: np.ndarray,
    target: np.ndarray,
    options: ForestOptions,
    *,
    seed: int,
    weight: np.ndarray | None = None,
    threads: int = 1,
    out_of_bag: bool = False,
) -> Fit:
    from sklearn.ensemble import RandomForestRegressor

    table = np.stack([c.at(day, cell) for c in columns], 1, dtype=np.float32)
    model = RandomForestRegressor(
        options.trees,
        max_features=min(options.tried, len(columns)),
        min_samples_split=options.min_split,
        min_samples_leaf=options.min_leaf,
        max_samples=min(options.max_rows or len(table), len(table)),
        random_state=seed % 2**32,
        n_jobs=threads,
    ).fit(table, target, weight)
    unseen = None
    if out_of_bag:
        total, count = np.zeros((2, len(table)))
        for tree, drawn in zip(model.estimators_, model.estimators_samples_, strict=True):
            rows = np.bincount(drawn, minlength=len(table)) == 0
            total[rows] += tree.tree_.predict(table[rows])[:, 0]
            count += rows
        unseen = (total / np.where(count, count, np.nan)).astype(np.float32)
    return Fit(SklearnForest([tree.tree_ for tree in model.estimators_]), model.feature_importances_, unseen)


def load_forest(folder: Path) -> Forest:
    from sklearn.tree._tree import Tree

    about = read_json(folder / "forest.json")
    if about["format"] > FORMAT:
        raise InputError(f"{folder} was written by a newer pm25grid. Upgrade, or fit the model again.")
    nodes, values = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("nodes", "values"))
    trees, start = [], 0
    for size in about["sizes"]:
        tree = Tree(about["columns"], np.ones(1, np.intp), 1)
        rows = slice(start, start + size)
        tree.__setstate__({"max_depth": 0, "node_count": size, "nodes": nodes[rows], "values": values[rows]})
        trees.append(tree)
        start += size
    return SklearnForest(trees)
