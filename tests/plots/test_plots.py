import base64
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.calibration import calibration_curve

import jaxlogreg as jl
from tests.inference.cases import make_table
from tests.oracle import make_classes, make_data

X, Y = make_data(1000, 2)
MODEL = jl.fit(X, Y, alpha=0)
P, SCORES = MODEL.predict_proba(X), MODEL.scores(X, Y)
ODD = ["<script>alert(1)</script>", "_$\\frac$ 年齢", "a&b\x1b[31m"]


class Page(HTMLParser):
    """Its tags, its text, and the text of its pictures."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.drawn = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        for source in (value for name, value in attributes if name in ("src", "href")):
            picture = base64.b64decode(
                source.removeprefix("data:image/svg+xml;base64,"), validate=True
            )
            self.drawn.append("".join(ElementTree.fromstring(picture).itertext()))

    def handle_data(self, data):
        self.text += data


def test_the_curves_are_scikit_learns():
    false_rate, true_rate = jl.plots.roc(SCORES).axes[0].lines[1].get_data()
    expected = {*zip(*metrics.roc_curve(Y, P, drop_intermediate=False)[:2], strict=True)}
    assert {*zip(false_rate, true_rate, strict=True)} <= expected
    assert -np.trapezoid(true_rate, false_rate) == pytest.approx(metrics.roc_auc_score(Y, P), 1e-3)
    precision, recall = jl.plots.precision_recall(SCORES).axes[0].lines
    for line, score in ((precision, metrics.precision_score), (recall, metrics.recall_score)):
        for threshold, value in line.get_xydata()[:600:100]:
            assert value == pytest.approx(score(Y, threshold <= P))
    observed, predicted = calibration_curve(Y, P, n_bins=10, strategy="quantile")
    line = jl.plots.calibration(SCORES).axes[0].lines[0]
    assert_allclose(line.get_data(), [predicted, observed], atol=0.011)
    texts = [int(each.get_text()) for each in jl.plots.confusion(SCORES, 0.3).axes[0].texts]
    assert texts == metrics.confusion_matrix(Y, P >= 0.3).ravel().tolist()


def test_the_boundary_is_where_the_probability_is_the_threshold():
    panel = jl.plots.decision_boundary(MODEL.with_threshold(0.3), X, Y).axes[0]
    contour, *points = panel.collections
    assert_allclose(MODEL.predict_proba(contour.get_paths()[0].vertices), 0.3, atol=1e-3)
    assert_allclose(points[0].get_offsets(), X[int(Y.mean() > 0.5) == Y])
    curve = jl.plots.decision_boundary(MODEL, X, Y, ["x1"]).axes[0].lines[0]
    there = np.column_stack([np.full(200, X[:, 0].mean()), curve.get_xdata()])
    assert_allclose(curve.get_ydata(), MODEL.predict_proba(there))
    with pytest.raises(ValueError, match="no term named 'x9'"):
        jl.plots.decision_boundary(MODEL, X, Y, ["x0", "x9"])


def test_coefficients_and_convergence_are_the_models():
    panel = jl.plots.coefficients(MODEL, 0.8).axes[0]
    names = [label.get_text() for label in panel.get_yticklabels()]
    bars = [segment[:, 0] for segment in panel.collections[0].get_segments()]
    assert_allclose(bars, [MODEL.confidence_intervals(0.8)[name] for name in names])
    assert_allclose(jl.plots.convergence(MODEL).axes[0].lines[0].get_ydata(), MODEL.loss_history)


def test_names_and_labels_stay_text_from_the_file_to_the_report(run, tmp_path):
    table = make_table(300).rename(columns={"age": ODD[0], "income": ODD[1], "y": ODD[2]})
    table[ODD[2]] = np.array(["<b>no", "=_$yes$"])[table[ODD[2]]]
    data, model, page = (tmp_path / name for name in ("data.csv", "model.npz", "report.html"))
    table.drop(columns="site").to_csv(data, index=False)
    flags = "--target", ODD[2], "--alpha", 0, "--model", model
    assert run("train", data, *flags, "--report", page)[0] == 0
    found = Page(page.read_text(encoding="utf-8"))
    assert not found.tags & {"script", "b", "link"}
    assert len(found.drawn) == 7
    assert all(name in found.text and name in found.drawn[0] for name in ODD[:2])
    assert all(label in found.drawn[4] for label in ("<b>no", "=_$yes$"))
    assert "\x1b" not in found.text
    assert ODD[0] in Page(jl.load(model).summary()._repr_html_()).text

    status, out, _ = run("explain", model, data, "--json", "--reference", "plan=pro")
    explained = json.loads(out)
    assert (status, "plan=basic" in explained["marginal_effects"]["effect"]) == (0, True)
    assert explained["standard_errors"][ODD[0]] == pytest.approx(
        jl.load(model).standard_errors[ODD[0]]
    )
    status, out, _ = run("explain", model, "--report", page, "--confidence", 0.9)
    assert re.search(r"std\. error +z +p +90% low", out)
    assert len(Page(page.read_text(encoding="utf-8")).drawn) == 2
    assert "'=_$yes$" in run("predict", model, data, "--contributions", 1)[1]
    assert "must end in .html" in run("explain", model, "--report", data)[2]


def test_a_report_on_5000_terms_and_on_several_classes(tmp_path):
    wide = sp.random_array((300, 5000), density=0.01, rng=0).tocsr()
    y = make_classes(300, 2, 3)[1]
    jl.write_report(jl.fit(wide, y), tmp_path / "wide.html", wide, y)
    found = Page((tmp_path / "wide.html").read_text())
    assert "the 30 largest of 5,000 terms" in found.drawn[0]
    assert (len(found.drawn), "largest of 5,001 terms" in found.text) == (7, True)
