"""One HTML file that explains a model. It has no script, and loads nothing."""

import base64
import io
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from jaxlogreg.analysis.metric_tables import about_metrics
from jaxlogreg.analysis.metrics import Scores
from jaxlogreg.atomic import check_writable, replacing
from jaxlogreg.errors import DataWarning
from jaxlogreg.models import descriptions
from jaxlogreg.models.effects import Effects
from jaxlogreg.models.estimates import checked_confidence
from jaxlogreg.models.model import Model
from jaxlogreg.models.new_arrays import rows_for
from jaxlogreg.models.scoring import scores_on
from jaxlogreg.plots import fitted, scored
from jaxlogreg.plots.boundary import boundary_over, sample_of
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.source import Foldable
from jaxlogreg.text import as_html, escaped

_MOST_TERMS = 6000  # A longer table is slow to lay out.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1b1b1b; background: white;
  max-width: 1080px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h2 { margin: 1.6em 0 0.5em; border-bottom: 1px solid #ddd }
img { max-width: 100% }
figure { display: inline-block; margin: 0.5em 1em 0.5em 0; vertical-align: top; max-width: 100% }
figcaption { font-weight: 600 }
.grid { max-height: 34em; overflow: auto; margin: 1em 0; width: fit-content; max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: 0.15em 0.7em; border-bottom: 1px solid #eee }
th { position: sticky; top: 0; background: #f3f3f3; white-space: nowrap }
td:first-child { max-width: 26em; min-width: 8em; overflow-wrap: anywhere }
"""


class Evidence(NamedTuple):
    """Labelled rows, on which to show a model."""

    sample: Block
    scores: Scores
    name: str

    @classmethod
    def of(cls, rows: Foldable, scores: Scores, name: str = "rows") -> "Evidence":
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # Scoring gave them.
            return cls(sample_of(rows), scores, name)


def write_report(
    model: Model,
    path: str | os.PathLike[str],
    data: Any = None,
    y: Any = None,
    *,
    features: Sequence[str] | None = None,
    confidence: float | None = None,
    **options: Any,
) -> None:
    """Without `data`, it has only the sections that need no rows."""
    check_writable(Path(path).expanduser())
    rows = None if data is None else rows_for(model, data, y, **options)
    evidence = None if rows is None else Evidence.of(rows, scores_on(model, rows))
    save_report(path, model, evidence, None, features, confidence)


def save_report(
    path: str | os.PathLike[str],
    model: Model,
    evidence: Evidence | None,
    effects: Effects | None,
    features: Sequence[str] | None,
    confidence: float | None,
) -> None:
    confidence = checked_confidence(model, confidence)
    target = model.encoder and model.encoder.target
    parts = {
        "Coefficients": _picture(fitted.coefficients(model, confidence), "The largest coefficients")
        + as_html(descriptions.about_coefficients(model, confidence, _MOST_TERMS)),
        "Average marginal effects": effects
        and as_html(descriptions.about_effects(model, effects, _MOST_TERMS)),
        **_on_rows(model, evidence, features),
        "Convergence": _picture(fitted.convergence(model), "The objective at each step")
        + as_html(descriptions.about_validation(model)),
        "Columns": as_html(descriptions.about_columns(model, _MOST_TERMS)),
    }
    page = [
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Logistic regression</title><style>{_STYLE}</style></head><body>",
        f"<h1>Logistic regression{f' of {escaped(target)}' if target else ''}</h1>",
        as_html(descriptions.about_outcome(model)),
        *(f"<h2>{heading}</h2>\n{body}" for heading, body in parts.items() if body),
        "</body></html>\n",
    ]
    with replacing(path) as file:
        file.write("\n".join(page).encode())


def _on_rows(
    model: Model, evidence: Evidence | None, features: Sequence[str] | None
) -> dict[str, str]:
    if evidence is None:
        advice = "ROC, precision and recall, calibration, confusion and the boundary need rows: "
        return {"Predictions": as_html([[advice + "jaxlogreg explain MODEL DATA --report FILE"]])}
    sample, scores, name = evidence
    threshold = None if model.is_multinomial else model.threshold
    pictures = {
        "ROC": scored.roc(scores),
        "Precision and recall against the threshold": scored.precision_recall(scores, threshold),
        "Calibration": scored.calibration(scores),
        "Confusion matrix": scored.confusion(scores, threshold),
    }
    tables = as_html(about_metrics(model.metrics_of(scores), f"{scores.n_rows:,} {name}"))
    boundary = boundary_over(model, sample, features)
    return {
        "Predictions": tables + "".join(_picture(each, title) for title, each in pictures.items()),
        "Decision boundary": _picture(boundary, "Over a sample of the rows"),
    }


def _picture(figure: Figure, caption: str) -> str:
    """As an image, in which nothing can run. Its text is set by the browser, in any script."""
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from font|Matplotlib currently does not"
        )
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
    return (
        f'<figure><figcaption>{caption}</figcaption><img alt="{caption}" src="{source}"></figure>'
    )
