import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import jaxlogreg as jl
from tests.oracle import make_data, sklearn_fit
from tests.tables.sample import FRAME, assert_is_the_clean_model

FRAMES = {
    "pandas": lambda: FRAME,
    "pandas objects": lambda: FRAME.astype(object),
    "pandas nullable": lambda: FRAME.convert_dtypes(),
    "pandas on Arrow": lambda: FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "pandas categories": lambda: FRAME.astype({"city": "category", "churn": "category"}),
    "pandas with a zone": lambda: FRAME.assign(
        joined=FRAME["joined"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ),
    "Polars": lambda: pl.from_pandas(FRAME),
    "Polars lazy": lambda: pl.from_pandas(FRAME).lazy().cast({"city": pl.Categorical}),
    "Arrow": lambda: pa.Table.from_pandas(FRAME),
    "dict": lambda: FRAME.to_dict("list"),
    "records": lambda: pl.from_pandas(FRAME).to_dicts(),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames(kind):
    model = jl.fit(FRAMES[kind](), target="churn")
    assert_is_the_clean_model(model)
    assert_is_the_clean_model(model, FRAMES[kind]())
    assert "member=True" in model.coefficients


def test_a_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"about": ["Customers"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        faulty = FRAME.head(50).astype({"age": object})
        faulty.loc[10, "age"] = "old"
        faulty.to_excel(book, sheet_name="Faulty", index=False, startrow=2)
    assert_is_the_clean_model(jl.fit(tmp_path / "book.xlsx", target="churn"))
    with pytest.raises(ValueError, match=r"'old' in line 14 of book.xlsx, sheet 'Faulty'"):
        jl.fit(tmp_path / "book.xlsx", target="churn", sheet="Faulty")
    with pytest.raises(ValueError, match="Did you mean 'Data'"):
        jl.fit(tmp_path / "book.xlsx", target="churn", sheet="Dta")


def test_a_glob_of_files_that_differ(tmp_path):
    FRAME[:70].to_parquet(tmp_path / "part-1.parquet")
    FRAME[70:140].iloc[:, ::-1].to_csv(tmp_path / "part-2.csv", index=False, sep=";", decimal=",")
    FRAME[140:].to_csv(tmp_path / "part-3.csv.gz", index=False)
    assert_is_the_clean_model(jl.fit(tmp_path / "part-*", target="churn"), tmp_path / "part-*")
    FRAME.drop(columns="age").to_csv(tmp_path / "part-4.csv", index=False)
    with pytest.raises(ValueError, match=r"missing from part-4.csv: 'age'"):
        jl.fit(tmp_path / "part-*", target="churn")


def test_numpy_files(tmp_path):
    X, y = make_data(200, 3)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    np.save(tmp_path / "matrix.npy", np.column_stack([X, y]))
    np.save(tmp_path / "records.npy", np.rec.fromarrays([*X.T, y], names="a,b,c,y"))
    np.savez(tmp_path / "both.npz", X=X, y=y)
    for name, target in [("matrix.npy", -1), ("records.npy", "y"), ("both.npz", "y")]:
        found = jl.fit(tmp_path / name, target=target).predict_proba(X)
        assert_allclose(found, sklearn_fit(Z, y).predict_proba(Z)[:, 1], atol=1e-9)


def test_unreadable_files(tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([[{}, 1]], object))
    FRAME.to_parquet(tmp_path / "cut.parquet")
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "cut.parquet").read_bytes()[:-50])
    for name in ("pickled.npy", "cut.parquet"):
        with pytest.raises(ValueError, match=f"Cannot read {name}"):
            jl.fit(tmp_path / name, target=-1)
    with pytest.raises(ValueError, match="no file named"):
        jl.fit(tmp_path / "*.csv", target=-1)


def test_a_file_that_is_matched_twice_is_read_once(tmp_path):
    FRAME[:90].to_csv(first := tmp_path / "a.csv", index=False)
    FRAME[90:].to_csv(tmp_path / "b.csv", index=False)
    assert_is_the_clean_model(jl.fit([first, tmp_path / "*.csv"], target="churn"))
