"""Checked rows with all that goes with them, and the problem that they pose on a device."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from jaxlogreg.data.cost_model import Workload
from jaxlogreg.inputs.clusters import cluster_keys
from jaxlogreg.inputs.features import as_features, column_names
from jaxlogreg.inputs.weights import class_factors, with_class_weights
from jaxlogreg.options import FitOptions
from jaxlogreg.resources.threads import own_threads
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.host import as_block
from jaxlogreg.rows.logits import refuse_non_finite_rows
from jaxlogreg.rows.placement import Wish, on_devices, rows_of
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.rows.source import Rows, Tally
from jaxlogreg.solvers.objective import NotFinite
from jaxlogreg.solvers.problem import Problem
from jaxlogreg.validation.row_arrays import colocate_array, validate_row_arrays

T = TypeVar("T")


class Dataset(NamedTuple):
    rows: Rows  # In the columns' own units.
    classes: np.ndarray
    names: Sequence[str] | None
    units: Scaling | None = None  # In which the columns are penalised, and parameters are given.
    is_placed: bool = False  # On the devices that are to fit it.

    @classmethod
    def of_arrays(
        cls,
        X: Any,
        y: Any,
        options: FitOptions,
        room: float = math.inf,
        sorts_classes: bool = False,
    ) -> "Dataset":
        features = as_features(X)
        labels, weights, offsets = validate_row_arrays(features, y, options, sorts_classes)
        clusters = cluster_keys(colocate_array(options.cluster, features), features.shape[0])
        block = as_block(features, labels.values, weights, offsets, clusters)
        rows = rows_of(block, labels.n_classes, room)
        stays = isinstance(features, jax.Array) and options.device is options.devices is None
        return cls(rows, labels.classes, column_names(X), is_placed=stays)

    def on_devices(
        self, options: FitOptions, work: Callable[["Dataset"], T], workload: Workload
    ) -> T:
        """`work` on the rows, once they are on the devices that are to fit them."""
        splits = options.optimizer is None  # An optimizer's steps are too short to share.
        return on_devices(
            self.rows,
            Wish(options.device, options.devices, splits, options.implementation, workload),
            self.is_placed,
            lambda rows: work(self._replace(rows=rows, is_placed=True)),
        )

    def class_weighted(self, class_weight: Any) -> "Dataset":
        if class_weight is None:
            return self
        factors = class_factors(self.classes, self.rows.class_totals, class_weight)

        def weighted(part: HeldRows) -> HeldRows:
            labels, weights = with_class_weights(part.labels, factors)
            return replace(part, labels=labels).times(weights)

        return self._replace(rows=self.rows.reweighted(weighted))

    @contextmanager
    def posed(self, options: FitOptions, alpha: float) -> Iterator[Problem]:
        """The problem, within the settings that solvers need."""
        rows = replace(self.rows, tally=Tally())
        # Trial steps may overflow; the solvers test for that themselves.
        with (
            jax.enable_x64(True),
            jax.default_device(rows.device),
            own_threads(),
            np.errstate(all="ignore"),
        ):
            rows = rows if self.units is None else rows.scaled(self.units)
            problem = Problem(
                rows,
                alpha,
                options.fit_intercept,
                self.names,
                options.l1_ratio,
                is_firth=options.firth,
            )
            try:
                yield problem.on(rows) if rows.extent.has_weights else problem
            except NotFinite:
                self.rows.each(lambda part: refuse_non_finite_rows(part, self.names))
                raise ValueError("A column's values span too wide a range to square.") from None
