import pandas as pd
import pytest

import jaxlogreg as jl


@pytest.mark.filterwarnings("ignore:Skipped 1 line")
@pytest.mark.parametrize(
    ("name", "target", "n_rows", "positive", "n_positive", "left_out"),
    [
        ("titanic.csv", "Survived", 891, 1, 342, ["PassengerId", "Name"]),
        ("adult.data.gz", -1, 32561, ">50K", 7841, []),
        ("adult.test.gz", -1, 16281, ">50K.", 3846, []),
        ("bank.csv.gz", "y", 4521, "yes", 521, []),
        ("telco-churn.csv.gz", "Churn", 7043, "Yes", 1869, ["customerID"]),
        ("credit-default.csv.gz", "default payment next month", 30000, 1, 6636, ["ID"]),
        ("saheart-es.csv", "chd", 462, "Si", 160, []),
        ("muestra-credito.csv", "BuenPagador", 5000, "Si", 4295, []),
        ("higgs.train.gz", 0, 7000, 1, 3716, []),
        ("criteo.txt", "label", 200, 1, 49, []),
        ("give-me-some-credit.csv.gz", "SeriousDlqin2yrs", 150000, 1, 10026, ["(unnamed 0)"]),
    ],
)
def test_each_trains_with_a_target_alone(
    real_file, name, target, n_rows, positive, n_positive, left_out
):
    path = real_file(f"tables/{name}")
    model = jl.fit(path, target=target)
    assert (model.converged, model.n_rows, model.positive) == (True, n_rows, positive)
    assert [name for name, done in model.encoder.choices.items() if "left out" in done] == left_out
    # At the optimum, the probabilities sum to the number of positives.
    assert model.predict_proba(path).sum() == pytest.approx(n_positive, rel=1e-3)


@pytest.mark.filterwarnings("ignore:Skipped 1 line")
def test_adults_test_file_has_other_labels(real_file):
    model = jl.fit(real_file("tables/adult.data.gz"), target=-1)
    metrics = model.evaluate(real_file("tables/adult.test.gz"))
    assert metrics.true_positives + metrics.false_negatives == 3846
    assert metrics.roc_auc > 0.9


def test_a_ragged_line(real_file):
    with pytest.raises(ValueError, match=r"Line 782 .* 20 fields"):
        jl.fit(real_file("tables/bank-additional.csv.gz"), target="y")


def test_a_leak_and_decimal_commas(real_file):
    path = real_file("tables/vivienda.csv.gz")
    with pytest.warns(jl.DataWarning, match="'tipo_numerica' gives the target away"):
        model = jl.fit(path, target="tipo")
    means = {column.name: column.mean for column in model.encoder.numbers}
    frame = pd.read_csv(path, sep=";", decimal=",", encoding="cp850")
    assert means["latitud"] == pytest.approx(frame["latitud"].mean())
