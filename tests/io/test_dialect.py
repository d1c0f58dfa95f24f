"""Written tables are safe in spreadsheets, and a user's sheet keeps its dialect."""

import pandas as pd
import pytest

from labkit.io.dialect import Dialect, encode_text, format_cell, format_rows
from labkit.io.tables import read_table, read_text, read_verbatim, write_table

SHEET = 'Name;Quiz;Quiz;\r\n   Points Possible;-1,50;- see me;\r\nZoë;007;"a\r\nb";\r\nBo;;NA;\r\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_write_table_reproduces_verbatim_sheet(tmp_path, encoding):
    (tmp_path / "in.csv").write_bytes(SHEET.encode(encoding))
    table, dialect = read_verbatim(tmp_path / "in.csv")
    assert dialect == Dialect(encoding, ";", ",", "\r\n")
    assert (list(table.columns), list(table.index)) == (["Name", "Quiz", "Quiz", ""], [2, 3, 5])
    write_table(table, tmp_path / "out.csv", dialect=dialect)
    assert (tmp_path / "out.csv").read_bytes() == SHEET.encode(encoding)


def test_format_rows_appends_in_dialect_of_file(tmp_path):
    path = tmp_path / "marks.csv"
    path.write_bytes(b"Marked in May\n\nstudent;points;comment\ns1;7,5;ok\n")
    _, dialect = read_verbatim(path)
    row = [format_cell(value, dialect) for value in ("Łucja", 2.5, "=1;2")]
    path.write_bytes(encode_text(read_text(path) + format_rows([row], dialect), dialect))
    table, dialect = read_verbatim(path)
    assert table.loc[5].tolist() == ["Łucja", "2,5", "'=1;2"]
    assert dialect.encoding == "utf-8-sig"


def test_write_table_escapes_formulas_reversibly(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "@x", "-a", "'=b", "+44 7"], "n": [-1.5, 2, 3, 4, 5]})
    write_table(table, tmp_path / "t.csv")
    assert pd.read_csv(tmp_path / "t.csv", header=None)[0].str.startswith("'").all()
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv"), table)


@pytest.mark.parametrize("dtype", [str, "category"])
@pytest.mark.parametrize(("name", "label"), [("site", "Oslo"), ("site", "Bodø"), ("forêt", "a,b")])
def test_write_table_adds_bom_only_for_non_ascii_text(tmp_path, name, label, dtype):
    write_table(pd.DataFrame({name: [label]}, dtype=dtype), tmp_path / "t.csv")
    has_bom = (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert has_bom != (name + label).isascii()
    assert pd.read_csv(tmp_path / "t.csv").to_dict("list") == {name: [label]}


def test_read_verbatim_indexes_selected_sheet_by_row_number(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        for name in ("draft", "final"):
            table = pd.DataFrame({"version": [name], "n": [1]})
            table.to_excel(workbook, sheet_name=name, index=False, startrow=2)
    table, _ = read_verbatim(tmp_path / "t.xlsx", "final")
    assert table["version"].to_dict() == {4: "final"}
