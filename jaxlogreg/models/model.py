"""A fitted model."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxlogreg.analysis.metrics import DEFAULT_THRESHOLD, Scores, check_threshold
from jaxlogreg.core.family import probabilities
from jaxlogreg.core.logistic import Params
from jaxlogreg.inference.result import Inference
from jaxlogreg.inputs.features import term_names
from jaxlogreg.inputs.labels import class_position, known_labels
from jaxlogreg.inputs.weights import row_weights
from jaxlogreg.models.descriptions import about_errors, effects_summary, summary
from jaxlogreg.models.effects import effects_on
from jaxlogreg.models.estimates import Estimates, checked_confidence, coefficient_tables, with_odds
from jaxlogreg.models.new_arrays import block_for, is_array_for, offsets_for, rows_for
from jaxlogreg.models.scoring import scores_on
from jaxlogreg.models.summary import Summary
from jaxlogreg.options import as_terms
from jaxlogreg.rows.logits import Link, block_outputs
from jaxlogreg.solvers.outcome import Outcome, Validation
from jaxlogreg.tables.terms import chosen_levels

if TYPE_CHECKING:
    from jaxlogreg.tables.encoder import Encoder


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """Float64 coefficients in the columns' own units, the labels, and how the fit ended.

    Methods that take `data` take an array, a data frame, files or a function that yields batches.
    Their further keyword arguments are `offset`, for a model that was fitted on arrays with one,
    `memory`, and the fields of `ReadOptions`.
    """

    params: Params  # A weight for each of `terms`, and for each class if there are three or more.
    classes: np.ndarray  # Of two, the negative label and then the positive one.
    columns: tuple[str, ...] | None  # Those that new data must have.
    outcome: Outcome
    alpha: float
    n_rows: int
    threshold: float = DEFAULT_THRESHOLD
    encoder: "Encoder | None" = None  # None for a fit on X and y.
    notes: tuple[str, ...] = ()  # What training skipped or left out.
    l1_ratio: float = 0.0
    has_offset: bool = False
    validation: Validation | None = None  # If that chose alpha.
    first_index: int | None = None  # Of the columns in the svmlight files that it was fitted on.
    is_firth: bool = False
    inference: Inference | None = None
    caveat: str | None = None  # About the inference, or why there is none.
    references: Mapping[str, str] = field(default_factory=dict)  # The levels that were chosen.
    reference_class: int = 0  # Its position.

    @property
    def converged(self) -> bool:
        return self.outcome.converged

    @property
    def message(self) -> str:
        """Why the fit stopped, and what to do if it did not converge."""
        return self.outcome.message

    @property
    def passes(self) -> int:
        """How many times the fit read all the rows."""
        return self.outcome.passes

    @property
    def loss_history(self) -> np.ndarray:
        """The objective, penalty included, before each step and then at the end."""
        return self.outcome.loss_history

    @property
    def is_multinomial(self) -> bool:
        return len(self.classes) > 2

    @property
    def is_profiled(self) -> bool:
        """Whether intervals and p-values are from the profile likelihood, and so need the rows."""
        return self.inference is not None and self.inference.profile is not None

    @property
    def positive(self) -> Any:
        """The label whose probability `predict_proba` gives. None for three or more classes."""
        return None if self.is_multinomial else self.classes.tolist()[1]

    @property
    def terms(self) -> Sequence[str]:
        """A name for each weight. Columns with no name are `x0`, `x1` and so on."""
        if self.encoder is not None:
            return self.encoder.terms
        return term_names(self.columns, len(self.params.weights), self.first_index or 0)

    @property
    def coefficients(self) -> dict[Any, Any]:
        """From term to coefficient. A category's levels are measured against one of them.

        With three or more classes, there is one such dict for each class but the reference class.
        """
        return self._by_class(lambda table: table.by_term("coefficient"))

    @property
    def odds_ratios(self) -> dict[Any, Any]:
        """The factor by which one more unit of each term multiplies the odds."""
        return self._by_class(lambda table: with_odds(table).by_term("odds_ratio", intercept=False))

    @property
    def standardized_coefficients(self) -> dict[Any, Any]:
        """Each coefficient times its term's standard deviation in training."""
        if self.encoder is None:
            raise AttributeError("Only a model that was fitted with target= knows the deviations.")
        return self._by_class(lambda table: table.by_term("standardized", intercept=False))

    @property
    def standard_errors(self) -> dict[Any, Any] | None:
        """As `coefficients`; or None, and `summary` then says why."""
        return self._uncertain(None, "standard_error")

    @property
    def p_values(self) -> dict[Any, Any] | None:
        return self._uncertain(None, "p_value")

    @property
    def statistics(self) -> dict[str, Any] | None:
        """The log-likelihood, the likelihood-ratio test, AIC, BIC and so on."""
        return None if self.inference is None else self.inference.statistics

    def confidence_intervals(self, confidence: float | None = None) -> dict[Any, Any]:
        """From term to its coefficient's lowest and highest value."""
        if (found := self._uncertain(confidence, "low", "high")) is None:
            raise ValueError(about_errors(self)[0])
        return found

    def summary(self, confidence: float | None = None) -> Summary:
        """What was done with each column, how the fit ended, and the coefficients."""
        return summary(self, checked_confidence(self, confidence))

    def marginal_effects(
        self, data: Any, confidence: float | None = None, **options: Any
    ) -> Summary:
        """Each term's mean effect on the probabilities of these rows, which need no labels."""
        plain = replace(self, inference=None) if confidence else self  # They are never profiled.
        rows = rows_for(self, data, is_labelled=False, **options)
        return effects_summary(self, effects_on(self, rows, checked_confidence(plain, confidence)))

    def with_reference(self, levels: Any = None, reference_class: Any = None) -> "Model":
        """The same model, reported against that class or these levels: `{"plan": "basic"}`."""
        model = self
        if reference_class is not None:
            model = replace(self, reference_class=class_position(reference_class, self.classes))
        if not levels:
            return model
        if self.encoder is None:
            raise ValueError("Only a model that was fitted with target= has levels.")
        if self.is_profiled:
            raise ValueError("Profile intervals come from the rows, so fit again with reference.")
        chosen = chosen_levels(self.encoder, self.params.bias is not None, as_terms(levels))
        return replace(model, references={**self.references, **chosen})

    def decision_function(self, data: Any, **options: Any) -> np.ndarray:
        """Each row's logit, or one for each class. A table's columns are matched by name."""
        return self._outputs(None, data, **options)

    def predict_proba(self, data: Any, **options: Any) -> np.ndarray:
        """Of the positive class, with shape (n,); or of each, with shape (n, classes)."""
        return self._outputs(probabilities, data, **options)

    def predict(self, data: Any, threshold: float | None = None, **options: Any) -> np.ndarray:
        """The positive label where its probability reaches the threshold; or the likeliest."""
        model = self.with_threshold(threshold)
        return self.classes[model.positions_for(self.predict_proba(data, **options))]

    def contributions(
        self, data: Any, count: int = 3, *, offset: Any = None, **reading: Any
    ) -> Any:
        """A Polars frame of each row's prediction, and the `count` terms that move it most."""
        import polars as pl

        from jaxlogreg.models.predictions import predicted, predictions

        if is_array_for(self, data, reading):
            return predicted(self, count, block_for(self, data, offset=offset), {})
        if offset is not None:
            raise ValueError("For contributions, only arrays take offset=.")
        return pl.concat(predictions(self, data, (), count, reading))

    def positions_for(self, probabilities: np.ndarray) -> np.ndarray:
        """The position in `classes` that each row's probabilities predict."""
        if self.is_multinomial:
            return probabilities.argmax(axis=1)
        return (probabilities >= self.threshold).view(np.uint8)

    def evaluate(
        self, data: Any, y: Any = None, threshold: float | None = None, **options: Any
    ) -> Any:
        """`jaxlogreg.evaluate` on these rows. With no `y`, they must hold the target column."""
        return self.with_threshold(threshold).metrics_of(self.scores(data, y, **options))

    def scores(
        self,
        data: Any,
        y: Any = None,
        *,
        target: Any = None,
        sample_weight: Any = None,
        **options: Any,
    ) -> Scores:
        """These rows' metrics at every threshold. `target` names a column other than training's."""
        if y is None:
            rows = rows_for(self, data, target=target, sample_weight=sample_weight, **options)
            return scores_on(self, rows)
        logits = self.decision_function(data, **options)
        labels = known_labels(y, self.classes, may_be_shares=sample_weight is not None)
        return Scores.of_logits(logits, labels, row_weights(sample_weight, len(logits)))

    def metrics_of(self, scores: Scores) -> Any:
        """At the model's own threshold."""
        return scores.at(None if self.is_multinomial else self.threshold)

    def with_threshold(self, threshold: float | None) -> "Model":
        """The same model, which predicts and is saved with this threshold."""
        if threshold is None:
            return self
        check_threshold(threshold, self.classes)
        return replace(self, threshold=float(threshold))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `jaxlogreg.load`. A crash leaves any old file whole."""
        from jaxlogreg.models.model_file import save  # It imports this module.

        save(self, path)

    def __repr__(self) -> str:
        labels = (
            f"classes={len(self.classes)}" if self.is_multinomial else f"positive={self.positive!r}"
        )
        return (
            f"Model(columns={len(self.columns or self.params.weights)}, {labels}, "
            f"converged={self.converged}, passes={self.passes})"
        )

    def _outputs(self, link: Link, data: Any, *, offset: Any = None, **reading: Any) -> np.ndarray:
        if is_array_for(self, data, reading):
            block = block_for(self, data, offset=offset)
            return block_outputs(self.params, block, self.columns, link)
        from jaxlogreg.models.new_data import NewData  # Arrays need no Polars.

        batches = NewData(self, data, reading).results(lambda b, _: block_outputs(self.params, b))
        if not (found := [*batches]):
            raise ValueError("There are no rows.")
        logits = found[0] if len(found) == 1 else np.concatenate(found)
        if offset is not None or not callable(data):  # A function's batches bring their own.
            offsets = offsets_for(self, offset, len(logits))
            logits = logits if offsets is None else logits + offsets
        return logits if link is None else np.asarray(link(logits))

    def _by_class(
        self, describe: Callable[[Estimates], dict[str, Any]], confidence: float | None = None
    ) -> dict[Any, Any]:
        found = {table.label: describe(table) for table in coefficient_tables(self, confidence)}
        return found if self.is_multinomial else found[None]

    def _uncertain(self, confidence: float | None, *figures: str) -> dict[Any, Any] | None:
        confidence = checked_confidence(self, confidence)
        if self.inference is None:
            return None
        return self._by_class(lambda table: table.by_term(*figures), confidence)
