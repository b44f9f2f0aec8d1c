"""A file as people save it gives the clean file's model, or a message that says what is wrong."""

import csv
import gzip
import re

import pandas as pd
import pytest

import jaxlogreg as jl
from jaxlogreg.tables import decoding
from tests.tables.sample import FRAME, assert_is_the_clean_model


def text(frame=FRAME, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def spelt(name, spell, **options):
    return text(FRAME.assign(**{name: FRAME[name].map(spell, na_action="ignore")}), **options)


def alternating(name, spell):
    cells = [spell(c) if i % 3 == 0 and pd.notna(c) else c for i, c in enumerate(FRAME[name])]
    return text(FRAME.assign(**{name: cells}))


def with_line(number, change, content=None):
    lines = (content or text()).split("\n")
    lines[number - 1] = change(lines[number - 1])
    return "\n".join(lines)


def european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


QUOTED = text(quoting=csv.QUOTE_ALL)
FORMS = {
    "clean": text(),
    **{f"separator {mark!r}": text(sep=mark) for mark in ";\t| "},
    "aligned": text(sep="|", na_rep="NA", quoting=csv.QUOTE_NONNUMERIC).replace("|", "   "),
    "CRLF": text(lineterminator="\r\n"),
    "CR": text(lineterminator="\r"),
    "no final newline": text().rstrip(),
    "quoted": QUOTED,
    "padded quotes": QUOTED.replace('","', '", "'),
    "padded": text().replace(",", " , "),
    "trailing separator": text().replace("\n", ",\n"),
    "trailing separator on rows": with_line(1, lambda line: line[:-1], text().replace("\n", ",\n")),
    "titles": "Customers\nExported on,2024-01-31\n\n" + text(),
    "padded title": "Customers,,,,,,,\n,,,,,,,\n" + text(),
    "sep line": "sep=;\n" + text(sep=";"),
    "two headers": "A,B,C,D,E,F,G,Y\n" + text(),
    "empty rows": with_line(9, lambda line: f"\n,,,,,,,\n  \n{line}") + "\n\n",
    "pandas index": text(index=True),
    "R row names": text(FRAME.set_index(FRAME["id"].rename(None)), index=True, index_label=False),
    "header case": with_line(1, str.upper),
    "decimal comma": text(sep=";", decimal=","),
    "quoted decimal comma": text(decimal=","),
    "thousands": spelt("income", "{:,.2f}".format),
    "currency": spelt("income", "${:,.2f}".format),
    "European thousands": spelt("income", european, sep=";", decimal=","),
    "accounting": spelt("balance", lambda value: f"({-value})" if value < 0 else value),
    **{f"missing {mark}": text(na_rep=mark) for mark in ("NA", "?", " ", "n/a", "NULL", "#N/A")},
    "level case": alternating("city", str.upper),
    "label case": alternating("churn", lambda label: f" {label.title()} "),
    "multi-line note": text(FRAME.assign(note=[f'{i}\n"a", b' for i in range(len(FRAME))])),
    "inch marks": text(FRAME.assign(note=[f"{i} in" for i in FRAME.index])).replace(" in", 'x" z'),
    **{
        f"dates {form}": text(date_format=form)
        for form in (
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%Y/%m/%d", "%Y%m%d", "%d %b %Y"),
            *("%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d 02:00:00+02:00"),
            "%m/%d/%Y %I:%M %p",
        )
    },
}


@pytest.fixture(params=["whole", "in batches"])
def write(request, tmp_path, monkeypatch):
    if request.param == "in batches":
        monkeypatch.setattr(decoding, "_BLOCK_BYTES", 4000)

    def write(content):
        (tmp_path / "data.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return tmp_path / "data.csv"

    return write


@pytest.mark.filterwarnings("ignore:Skipped 1 empty row")
@pytest.mark.parametrize("form", FORMS)
def test_forms(form, write):
    path = write(FORMS[form])
    model = jl.fit(path, target="churn")
    assert_is_the_clean_model(model)
    assert_is_the_clean_model(model, path)
    assert model.positive == "yes"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings(encoding, pack, write):
    model = jl.fit(write(pack(text().encode(encoding))), target="churn")
    assert_is_the_clean_model(model)
    assert "city=São Paulo" in model.coefficients


def test_the_first_accent_may_come_late(write):
    content = text(FRAME.sort_values("city", key=lambda city: ~city.fillna("").map(str.isascii)))
    assert_is_the_clean_model(jl.fit(write(content.encode("cp1252")), target="churn"))


def test_another_encoding_is_named(write):
    path = write(text().replace("Paris", "Düren").encode("cp850"))
    with pytest.raises(ValueError, match="--encoding"):
        jl.fit(path, target="churn")
    assert "city=Köln" in jl.fit(path, target="churn", encoding="cp850").coefficients


@pytest.mark.filterwarnings("ignore:Skipped 1 line")
@pytest.mark.parametrize("target", [7, -1, "-1", "last", "x7"])
@pytest.mark.parametrize("top", ["", "# a comment\n"])
def test_no_header(target, top, write):
    path = write(top + text(header=False))
    model = jl.fit(path, target=target)
    assert_is_the_clean_model(model, path)
    assert_is_the_clean_model(model, write(text(FRAME.drop(columns="churn"), header=False)))


@pytest.mark.parametrize("header", [True, False])
def test_a_table_of_words_alone(header, write):
    path = write(text(FRAME[["city", "member", "churn"]].dropna(), header=header))
    assert jl.fit(path, target=-1).n_rows == FRAME["city"].count()


def cell(line, column, value):
    def change(old):
        cells = old.split(",")
        cells[column] = value
        return ",".join(cells)

    return with_line(line, change)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (with_line(150, lambda line: line.rpartition(",")[0]), "Line 150 .* 7 fields.* 8 columns"),
        (with_line(150, lambda line: line + ",1"), "Line 150 .* 9 fields"),
        (with_line(2, lambda line: line + ",1"), "Line 2 .* 9 fields"),
        (with_line(150, lambda line: line.rpartition(",")[0], QUOTED), "Line 150 .* 7 fields"),
        (text() + "\nEnd of report\n", "Line 203 .* 1 field,"),
        (cell(150, 7, '"yes'), "Line 150 .*quote"),
        (cell(150, 2, "lots"), "'income' has 'lots' in line 150 .*--na-values"),
        ("Title\n\n" + cell(150, 2, "lots"), "'lots' in line 152 "),
        (with_line(9, lambda line: line + "\n", cell(150, 2, "lots")), "'lots' in line 151 "),
        (cell(150, 2, "inf"), "'income' has inf in line 150"),
        (cell(150, 6, "2023-02-30"), "'2023-02-30' in line 150 .*not a date"),
        (cell(150, 7, "yse"), "'yse' in line 150"),
        (cell(1, 2, "age"), "More than one column is named 'age'"),
        (cell(1, 7, "churned"), "Did you mean 'churned'"),
        (text(header=False), "no header.* from 0 to 7"),
        (text(FRAME.head(0)), "no rows"),
        ("", "empty"),
        (gzip.compress(text().encode())[:-200], "Cannot read data.csv"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "Cannot read data.csv"),
    ],
    ids=lambda value: value if len(value) < 50 and isinstance(value, str) else "",
)
def test_faults_are_named(content, words, write):
    with pytest.raises(ValueError, match=words):
        jl.fit(write(content), target="churn")


def test_day_and_month_are_not_guessed(write):
    path = write("when,y\n01/02/2024,0\n03/02/2024,1\n05/02/2024,0\n07/02/2024,1\n")
    with pytest.raises(ValueError, match=r"'01/02/2024' in line 2.*--day-first"):
        jl.fit(path, target="y")
    for day_first, first in [(True, "2024-02-01"), (False, "2024-01-02")]:
        model = jl.fit(path, target="y", day_first=day_first)
        assert model.predict_proba(path)[0] == pytest.approx(
            model.predict_proba({"when": first})[0]
        )


def test_thousands_and_decimals_are_not_guessed(write):
    path = write("x;y\n1.250;0\n950;1\n2.500;0\n700;1\n")
    with pytest.raises(ValueError, match=r"'1.250' in line 2.*--decimal"):
        jl.fit(path, target="y")
    for decimal, first in [(",", 1250), (".", 1.25)]:
        model = jl.fit(path, target="y", decimal=decimal)
        assert model.predict_proba(path)[0] == pytest.approx(model.predict_proba({"x": first})[0])


def test_what_was_skipped_is_counted(write):
    content = "Title\n" + with_line(9, lambda line: f",,,\n{line}") + "Total,1,2,,3,,,\n"
    with pytest.warns(jl.DataWarning, match="Left out 1 row with no value"):
        model = jl.fit(write(content), target="churn")
    assert_is_the_clean_model(model)
    assert re.search(r"(?s)1 line above the table.*1 empty row.*1 row with no", model.summary())


def test_codes_keep_their_spelling_when_words_come_late(write):
    codes = ["007", "1e3"] * 500 + ["A7"] * 10
    path = write(text(pd.DataFrame({"code": codes, "y": [0, 0, 1, 1, 1] * 202})))
    assert jl.fit(path, target="y").terms == ["code=007", "code=1e3", "code=A7"]


@pytest.mark.parametrize("columns", [["balance", "churn"], ["city", "churn"]])
def test_a_value_may_equal_its_columns_name(columns, write):
    path = write(text(FRAME[columns].replace({"yes": "churn", "Paris": "city"})))
    model = jl.fit(path, target="churn")
    assert model.n_rows == len(model.predict_proba(path)) == len(FRAME)
    with pytest.raises(ValueError, match=r"no column.* 'no'"):
        jl.fit(path, target="no")


def test_columns_may_be_named_by_numbers(write):
    frame = FRAME[["age", "balance", "churn"]].set_axis(["2022", "2023", "y"], axis=1)
    model = jl.fit(write(text(frame)), target="y")
    found = model.predict_proba(write(text(frame[["2023", "2022"]])))
    assert found == pytest.approx(model.predict_proba(frame))


def test_rows_with_no_header_keep_the_tables_order(write):
    model = jl.fit(FRAME, target="churn", features=["balance", "age"])
    assert model.predict_proba(write("30,2\n")) == model.predict_proba({"age": 30, "balance": 2})
    words = jl.fit(write(text(FRAME[["member", "city", "churn"]], header=False)), target=-1)
    assert len(words.predict_proba(write("True,Paris\nFalse,\n"))) == 2


def test_a_row_does_not_depend_on_its_neighbours(write):
    dates = jl.fit(write(text(date_format="%m/%d/%Y")), target="churn", features=["joined"])
    with pytest.raises(ValueError, match=r"'13/01/2024' in line 3.*month first"):
        dates.predict_proba(write("joined\n01/12/2024\n13/01/2024\n"))
    numbers = jl.fit(write(FORMS["European thousands"]), target="churn", features=["income"])
    for row in (write("income\tnote\n8.500\tx\n"), {"income": "8.500"}):
        assert numbers.predict_proba(row) == numbers.predict_proba({"income": 8500})
    with pytest.raises(ValueError, match=r"'12.5' in line 3.*decimal comma"):
        numbers.predict_proba(write("income;note\n8.500;x\n12.5;x\n"), decimal=",")


def test_two_digit_years(write):
    def born(years):
        return FRAME.assign(joined=FRAME["joined"] - pd.DateOffset(years=years))

    model = jl.fit(write(text(born(70), date_format="%d/%m/%y")), target="churn")
    assert model.coefficients == pytest.approx(jl.fit(born(70), target="churn").coefficients)
    with pytest.raises(ValueError, match="centuries"):
        jl.fit(write(text(born(82), date_format="%d/%m/%y")), target="churn")


def test_rows_between_stray_quotes_and_empty_new_rows_are_reported(write):
    with pytest.warns(jl.DataWarning, match="Lines 3 to 5 .* one row"):
        model = jl.fit(write('a,b,y\n1,x,0\n2,"x,1\n3,x,0\n4,x",1\n5,x,0\n'), target="y")
    with pytest.warns(jl.DataWarning, match="Skipped 1 empty row"):
        assert len(model.predict_proba(write("a,b\n1,x\n,\n2,x\n"))) == 2
