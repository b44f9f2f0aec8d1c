"""All that `jaxlogreg train` does: fit and score a model, save it, and explain it."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from jaxlogreg.analysis.metrics import Scores
from jaxlogreg.errors import warn
from jaxlogreg.fits.fitting import report
from jaxlogreg.fits.runs import fitted
from jaxlogreg.models.effects import Effects, effects_on
from jaxlogreg.models.estimates import checked_confidence
from jaxlogreg.models.model import Model
from jaxlogreg.models.new_arrays import rows_for
from jaxlogreg.models.scoring import scores_on
from jaxlogreg.options import ReadOptions, ReportOptions, ThresholdOptions, ValidationOptions
from jaxlogreg.rows.source import Foldable

_log = logging.getLogger(__name__)


class Training(NamedTuple):
    model: Model
    scores: Scores
    scored_rows: str  # "training rows", "held-out rows" or "test rows".
    n_unlabelled: int
    effects: Effects | None


def train(data: Any, settings: Mapping[str, Any], model_file: str | None) -> Training | None:
    """Of several processes, only the first saves the model and has a result."""
    rule, wanted = ThresholdOptions.from_mapping(settings), ReportOptions.from_mapping(settings)
    test = ValidationOptions.from_mapping(settings).test
    with fitted(data, None, settings) as run:
        (model,), is_leader = run.models, run.team.is_leader
        report(model, settings)
        model = model if model.is_multinomial else model.with_threshold(rule.threshold)
        _log.info("Scoring")
        warn(*run.cautions)
        rows: Foldable = run.held_out or run.rows
        name = "held-out rows" if run.held_out else "training rows"
        if test is not None:
            reading = asdict(ReadOptions.from_mapping(settings))
            rows, name = (
                rows_for(model, test, memory=settings.get("memory"), **reading),
                "test rows",
            )
        takes_part = is_leader or test is None  # Only the leader reads the test file.
        if takes_part:
            scores = scores_on(model, rows)
            model = model.with_threshold(scores.chosen(rule))
        if is_leader and model_file is not None:  # First, so that nothing below can cost the fit.
            model.save(model_file)
        effects = None
        if wanted.marginal_effects:
            effects = effects_on(model, run.rows, checked_confidence(model, None))
        if wanted.report is not None and takes_part:
            from jaxlogreg.plots.report import Evidence, save_report  # Slow to import.

            evidence = Evidence.of(rows, scores, name)
            if is_leader:
                save_report(wanted.report, model, evidence, effects, wanted.plot_features, None)
    return Training(model, scores, name, run.n_unlabelled, effects) if is_leader else None
