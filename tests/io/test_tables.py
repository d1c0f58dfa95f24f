"""A table reads the same however it was saved, or the message says why it cannot."""

import bz2
import gzip
import lzma
import random
import zipfile

import pandas as pd
import pytest

import labkit as lk

CLEAN = """id,site,date,biomass,ndvi
007,NA,2023-07-14,1234.5,0.61
008,Forêt,2024-07-02,980.25,
009,São João,2025-08-01,2100.0,-0.125
"""
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "008", "009"],
        "site": ["NA", "Forêt", "São João"],
        "date": pd.to_datetime(["2023-07-14", "2024-07-02", "2025-08-01"]).astype("datetime64[us]"),
        "biomass": [1234.5, 980.25, 2100.0],
        "ndvi": [0.61, None, -0.125],
    }
)


def format_csv(date_format):
    return EXPECTED.assign(date=EXPECTED["date"].dt.strftime(date_format)).to_csv(index=False)


VARIANTS = {
    "clean": CLEAN.encode(),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows encoding": CLEAN.encode("cp1252"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "European thousands": CLEAN.replace(",", ";")
    .replace(".", ",")
    .replace("1234", "1.234")
    .encode(),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"').encode(),
    "stray spaces": CLEAN.replace(",", " , ").encode(),
    "spaces before quotes": CLEAN.replace("1234.5", ' "1,234.5"').replace("NA", ' "NA"').encode(),
    "a header that appending repeated": CLEAN.replace("008", f"{CLEAN.split()[0]}\n008").encode(),
    "a short blank row at the end": f"{CLEAN},,".encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n").encode(),
    "a title": f"Field survey, final\n\n{CLEAN}".encode(),
    "a padded title": f"Field survey,,,,\n{CLEAN}".encode(),
    "a title wider than the table": f"# ponds, May, June, July, all, final\n{CLEAN}".encode(),
    "a title nearly as wide": f"Survey,2024,by,AB\n{CLEAN}".encode(),
    "a title as wide, set apart": f"Survey,2024,by,AB,final\n\n{CLEAN}".encode(),
    "footnotes": f"{CLEAN}\n* estimated\nRevised\n".encode(),
    "a footnote with commas": f"{CLEAN}Source: Smith, Jones".encode(),
    "Excel's delimiter line": f"sep=;\n{CLEAN.replace(',', ';')}".encode(),
    "trailing delimiters": CLEAN.replace("\n", ",,\n").encode(),
    "a row that stops short": CLEAN.replace("980.25,", "980.25").encode(),
    "n/a for a gap": CLEAN.replace("980.25,", "980.25,n/a").encode(),
    "aligned columns": EXPECTED.to_string(index=False, na_rep="").encode(),
    "single spaces": EXPECTED.to_csv(sep=" ", index=False, na_rep="NA").encode(),
    "a typographic minus": CLEAN.replace("-0.125", "−0.125").encode(),
    **{
        f"dates as {form}": format_csv(form).encode()
        for form in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%d-%m-%Y",
            "%Y/%m/%d",
            "%Y.%m.%d",
            "%Y. %m. %d.",
            "%Y年%m月%d日",
            "%Y년 %m월 %d일 00:00",
            "%d.%m.%Y.",
            "%d%b%Y",
            "%d-%b-%y",
            "%B %d, %Y",
        )
    },
}


def assert_expected(table):
    pd.testing.assert_frame_equal(table.astype({"date": "datetime64[us]"}), EXPECTED)


@pytest.fixture(params=[0, 2**20], ids=["arrow", "csv"])
def both_parsers(monkeypatch, request):
    monkeypatch.setattr("labkit.io.delimited.LARGE_FILE_BYTES", request.param)


@pytest.fixture
def read_content(tmp_path):
    def read_file(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return lk.read_table(tmp_path / name, **options)

    return read_file


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_read_table_reads_text_variant(both_parsers, read_content, content):
    assert_expected(read_content(content))


def test_read_table_reads_typed_formats(tmp_path):
    EXPECTED.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    EXPECTED.to_parquet(tmp_path / "t.parquet")
    EXPECTED.to_json(tmp_path / "t.json", orient="records", date_format="iso")
    EXPECTED.to_json(tmp_path / "t.jsonl", orient="records", date_format="iso", lines=True)
    for path in tmp_path.iterdir():
        assert_expected(lk.read_table(path))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_read_table_decompresses(read_content, suffix, module):
    assert_expected(read_content(module.compress(CLEAN.encode()), f"table.csv.{suffix}"))


def test_read_table_selects_zip_member(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("data/final.csv", "__MACOSX/data/._final.csv", "README.txt"):
            archive.writestr(name, CLEAN)
    assert_expected(lk.read_table(tmp_path / "t.zip"))
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("draft.csv", "a,b\n1,2\n")
    with pytest.raises(lk.LabkitError, match=r"final\.csv, draft\.csv"):
        lk.read_table(tmp_path / "t.zip")
    assert_expected(lk.read_table(tmp_path / "t.zip", sheet="data/final.csv"))


def test_read_table_requires_sheet_if_several_hold_tables(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        EXPECTED.head(1).to_excel(workbook, sheet_name="draft", index=False)
        EXPECTED.to_excel(workbook, sheet_name="final", index=False)
    with pytest.raises(lk.LabkitError, match="draft, final"):
        lk.read_table(tmp_path / "t.xlsx")
    assert_expected(lk.read_table(tmp_path / "t.xlsx", sheet="final"))


def test_read_table_keeps_numeric_workbook_cells(tmp_path):
    cells = {"height": [1.234, 2.345], "note": ["2,5", "3,5"], "mixed": [1.234, "2,5"]}
    pd.DataFrame(cells | {"plot": [1.234, "A"]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert lk.read_table(tmp_path / "t.xlsx", decimal=",").to_dict("list") == {
        "height": [1.234, 2.345],
        "note": [2.5, 3.5],
        "mixed": [1.234, 2.5],
        "plot": ["1.234", "A"],
    }


@pytest.mark.parametrize("row_count", [1, 200])
@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1250", "Białowieża Kraków Gdańsk"),
        ("cp1250", "Plzeň Třeboň Šumava"),
        ("cp1254", "İstanbul Muğla Şanl\u0131urfa"),
        ("cp1252", "Tromsø Ålesund"),
        ("cp1252", "Peña Logroño"),
        ("cp1252", "temp(°C)"),
        ("cp1252", "°C µg/m³"),
        ("cp1252", "µS/cm ‰ £5 R²"),
        ("cp1252", "Tromsø µg/m³"),
        ("cp1250", "Słupsk °C"),
        ("utf-8", "°C µg/m³"),
        ("cp1251", "Москва"),
        ("cp949", "강남구"),
        ("utf-8", "札幌"),
    ],
)
def test_read_table_detects_and_states_encoding(read_content, encoding, labels, row_count):
    sites = labels.split() * row_count
    content = "id,site\n" + "".join(f"{index},{site}\n" for index, site in enumerate(sites))
    table = read_content(content.encode(encoding))
    assert list(table["site"]) == sites
    assert content.encode(table.attrs["encoding"]) == content.encode(encoding)


def test_read_table_uses_given_encoding(read_content):
    content = "id,site\n1,Rīga\n".encode("cp1257")
    assert read_content(content, encoding="cp1257")["site"].item() == "Rīga"
    for encoding in ("utf-8", "unknown"):
        with pytest.raises(lk.LabkitError, match=f"not readable as {encoding}"):
            read_content(content, encoding=encoding)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", " \n,,\n", "is empty"),
        ("t.json", "[]", "is empty"),
        ("t.csv", "a,a\n1,2\n", "more than one column called a"),
        ("t.csv", "a,b\n1,2\n3,4\n5,6,7\n", "Line 4 .* 3 values"),
        ("t.csv", "a,b,c\n1,2,3\n4,5", "cut off"),
        ("t.csv", 'a,b\n"1,234",2\n', "decimal mark or a thousands"),
        ("t.csv", "a;b\n1.234;2\n", "decimal mark or a thousands"),
        ("t.csv", 'a,b\n1.234,"2,5"\n', "decimal mark or a thousands"),
        ("t.csv", '"a","b"\n"1",1.5,2\n"2",2.5,3\n', "2 column names for 3 columns"),
        ("t.xlsx", "a,b\n1,2\n", "not a workbook"),
        ("t.parquet", "a,b\n1,2\n", "not a Parquet"),
        ("t.json", "a,b\n1,2\n", "not a JSON"),
        ("t.csv.gz", gzip.compress(b"a,b\n1,2\n", mtime=0)[:-9], "Cannot read"),
        ("t.zip", "a,b\n1,2\n", "Cannot read"),
    ],
)
def test_read_table_rejects_malformed_file(both_parsers, read_content, name, content, cause):
    with pytest.raises(lk.LabkitError, match=cause):
        read_content(content, name)


@pytest.mark.parametrize(("delimiter", "newline"), [(",", "\n"), (";", "\r\n"), (",", "\r")])
@pytest.mark.parametrize(
    "comments",
    [
        {2: '"Good but'},
        {200: '"Good but'},
        {400: '"Good but'},
        {200: '"Good but', 201: 'about 5"'},
        {200: '"Good but', 300: '"Fine, thanks"'},
        {200: '"', 201: '"'},
    ],
    ids=str,
)
def test_read_table_names_line_of_unclosed_quote(
    both_parsers, read_content, comments, delimiter, newline
):
    points = "2,5" if delimiter == ";" else "2.5"
    rows = [[f"s{line}", points, comments.get(line, "")] for line in range(2, 401)]
    content = newline.join(map(delimiter.join, [["student", "points", "comment"], *rows]))
    with pytest.raises(lk.LabkitError, match=f"Line {min(comments)} .* unclosed quote"):
        read_content(content)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('n, note\n1, "a, ""b"", "" c"\n2, "d, "\n', {"note": ['a, "b", " c', "d,"]}),
        ('n,note\n1,"a, b\nc, d, e"\n2,5" rain\n', {"note": ["a, b\nc, d, e", '5" rain']}),
        ('id,n,note\n1,2,"oak,ash\nelm,yew,fir"\n', {"note": ["oak,ash\nelm,yew,fir"]}),
        ('id,n,note\ns1,2,"depths:\n1,2,3,4"\n', {"note": ["depths:\n1,2,3,4"]}),
        ('id,wkt\n1,"LINESTRING(0 0,1 1,\n2 2,3 3)"\n', {"id": [1]}),
        (
            "name,n\nBo,1\nAna Maria de la Cruz Lopez,\n",
            {"name": ["Bo", "Ana Maria de la Cruz Lopez"]},
        ),
        ("name,n\nBo,1\nAll plots were measured by hand,\n", {"name": ["Bo"]}),
        ("# Survey\n# Smith, Jones\na,b\n1,2\n", {"a": [1], "b": [2]}),
        (",cause\n0,sensor\n1,drift\n", {"cause": ["sensor", "drift"]}),
        (",,cause\na,x,sensor\nb,y,drift\n", {"cause": ["sensor", "drift"]}),
        ("0,1\n0,1\n2,3\n", {"0": [0, 2]}),
        ("site name\nplot 1\nplot 2\n", {"site name": ["plot 1", "plot 2"]}),
        ("site,n\n1.1,1\n1.10,2\n", {"site": ["1.1", "1.10"]}),
        ("depth,n\n1.1,1\n1.10,2\n1.05,3\n", {"depth": [1.1, 1.1, 1.05]}),
        ("name,id\nBo,1\n\nAna Maria da Silva\n", {"name": ["Bo", "Ana Maria da Silva"]}),
        ("lon;height\n126,991;2,5\n", {"lon": [126.991]}),
        ("count;height\n1.234;2,5\n", {"count": [1234]}),
        ("flag,site\nTRUE,NA\nfalse,NA\n", {"flag": [True, False], "site": ["NA", "NA"]}),
        ("due,n\n2021-06-01,1\n2025,2\n", {"due": ["2021-06-01", "2025"]}),
        ("height\n1,5\n2\n2,25\n", {"height": [1.5, 2, 2.25]}),
        ("time v\n2020-01-01 02:00 1.5\n", {"time": [pd.Timestamp("2020-01-01 02:00")]}),
        ("day time v\n2020-01-01 02:00 1.5\n", {"time": ["02:00"]}),
        ("Field survey\n\nsite height n\nA 1,5 2\nB 2,5 3\n", {"height": [1.5, 2.5]}),
        ("a,b\n", {"a": [], "b": []}),
    ],
)
def test_read_table_keeps_values(read_content, content, expected):
    assert read_content(content)[list(expected)].to_dict("list") == expected


def test_read_table_infers_types_from_all_rows(read_content):
    table = read_content("a,b,c,d\n" + "1,1,1.5,1\n" * 400 + "007,2.5,low,NA\n")
    assert table.iloc[-1, :3].tolist() == ["007", 2.5, "low"]
    assert table["d"].sum() == 400


@pytest.mark.parametrize(
    "codes",
    [
        ["007", "7", "1e-3"],
        ["007", "008", "8.1"],
        ["1E5", "12E3", "10E4"],
        ["12e3", "12000"],
        ["1.5", "12345678901234567", "12345678901234568"],
        ["7", "7.1"] * 5000 + ["007"],
        ["1"] * 5000 + ["1E5"],
    ],
)
@pytest.mark.parametrize("encoding", [None, "utf-8"])
def test_read_table_keeps_codes_that_parse_as_numbers(read_content, codes, encoding):
    content = "plot,n\n" + "".join(f"{code},1\n" for code in codes)
    assert read_content(content, encoding=encoding)["plot"].tolist() == codes


@pytest.mark.parametrize(
    "texts", [["1e5", "300"], ["1E5", "2.5E4"], ["1E5", "1E-3"], ["12E+3", "1"], ["007", "0.125"]]
)
def test_read_table_parses_exponents_of_measurements(read_content, texts):
    content = "count,n\n" + "".join(f"{text},1\n" for text in texts)
    assert read_content(content)["count"].tolist() == [float(text) for text in texts]


def test_read_table_keeps_two_digit_years_out_of_future(read_content):
    dates = read_content("date,n\n14/07/72,1\n14/07/99,2\n14/07/21,3\n")["date"]
    assert list(dates.dt.year) == [1972, 1999, 2021]


@pytest.mark.parametrize(
    ("offsets", "expected"),
    [
        (("Z", "Z"), "2024-07-01 00:30:00+00:00"),
        (("+09:00", "+09:00"), "2024-07-01 00:30:00+09:00"),
        (("+02", "+01"), "2024-06-30 22:30:00+00:00"),
    ],
)
def test_read_table_keeps_instants(read_content, offsets, expected):
    content = "time,n\n2024-07-01 00:30{},1\n2023-12-31 23:30{},2\n".format(*offsets)
    assert str(read_content(content)["time"][0]) == expected


def test_read_table_masks_missing_values(read_content, tmp_path):
    content = "id;co;no2\n-200;-200,0;<3\n2;1,5;4\n"
    table = read_content(content, text="id", missing_values=[-200, "<3"])
    assert table.fillna(0).to_dict("list") == {"id": ["-200", "2"], "co": [0, 1.5], "no2": [0, 4]}
    pd.DataFrame({"co": [-200, 1]}).to_parquet(tmp_path / "t.parquet")
    assert list(lk.read_table(tmp_path / "t.parquet", missing_values="-200")["co"].isna()) == [1, 0]


@pytest.mark.parametrize(
    "last_rows",
    [
        "7,B,2023-07-15,2.5,1.2",
        "007, NA ,,n/a,1.10",
        "7,'=B,15 July 2023,2.5,1.2",
        "7,B,2023-07-15,low,1.2",
        '7,B,2023-07-15,"1,234.5",1.2',
        "id,site,date,ndvi,section",
        ",,,,\nSource: survey,,,,",
        '7, "B",2023-07-15,2.5,1.2',
        '7,"B\nC",2023-07-15,2.5,1.2',
    ],
)
@pytest.mark.parametrize("text", [False, True])
def test_read_table_fast_path_equals_general_path(tmp_path, last_rows, text):
    rows = "id,site,date,ndvi,section\n" + "1,Forêt,2023-07-14,0.125,1.1\n" * 1500 + last_rows
    (tmp_path / "t.csv").write_text(rows + "\n", encoding="utf-8")
    expected = lk.read_table(tmp_path / "t.csv", text=text, encoding="utf-8")
    pd.testing.assert_frame_equal(lk.read_table(tmp_path / "t.csv", text=text), expected)


def test_read_table_fast_path_equals_general_path_on_random_files(read_content):
    def read_outcome(content, **options):
        try:
            table = read_content(content, **options)
        except lk.LabkitError as error:
            return str(error)
        return table.to_csv(), list(table.dtypes)

    rng = random.Random(0)
    columns = [["1", "20"], ["0.125", "1.5"], ["a", "b c"], ["2023-07-14"], ["1.1", "1.10"]]
    odd_cells = ["", " ", "NA", "007", "'=1", '"1,5"', '"x', '"y"', "1;2", "é", "c1", "-9"]
    odd_lines = ["", ",", ",,", "# a, b", "Survey,2023", "Source: ours,", "c0,c1", "c0,c1,c2"]
    for _ in range(100):
        pools = rng.choices(columns, k=rng.randint(2, 3))
        rows = [[f"c{index}" for index in range(len(pools))]]
        rows += [[rng.choice(pool) for pool in pools] for _ in range(rng.randint(1, 4))]
        rng.choice(rows)[rng.randrange(len(pools))] = rng.choice(odd_cells)
        lines = [",".join(row) for row in rows]
        for line in rng.choices(odd_lines, k=rng.randint(0, 2)):
            lines.insert(rng.randint(0, len(lines)), line)
        content = rng.choice(["\n", "\r\n", "\r"]).join(lines) + rng.choice(["", "\n"])
        options = {"text": rng.random() < 0.4, "missing_values": rng.choice([(), -9])}
        expected = read_outcome(content, encoding="utf-8", **options)
        assert read_outcome(content, **options) == expected, content


def test_read_table_skips_code_fence(read_content):
    table = read_content("```csv\nname,site\nAda,north\nBo,south\n```\n")
    assert table.to_dict("list") == {"name": ["Ada", "Bo"], "site": ["north", "south"]}


def test_read_table_rejects_file_that_ends_inside_quotes(read_content):
    with pytest.raises(lk.LabkitError, match=r"Line 3 .* unclosed quote"):
        read_content('height,site\n0.125,"north"\n2.0,"sou')


@pytest.mark.parametrize("text", [True, ["column_1"]])
def test_read_table_keeps_saved_index_as_text(read_content, text):
    table = read_content(",points,total\n0,1,2\n1,3,4\n", text=text)
    assert table["column_1"].tolist() == ["0", "1"]


def test_read_table_names_unnamed_column_of_dates(read_content):
    table = read_content(",height\n2023-07-14,0.125\n2023-07-15,2.0\n")
    assert table["column_1"].dt.day.tolist() == [14, 15]


@pytest.mark.parametrize("cell", ["7", "007", '"07"', "0x1F", "2.5", "+7", "12345678901234567"])
def test_read_table_fast_path_keeps_integer_codes(read_content, cell):
    content = "a,b\n" + "100,200\n" * 5000 + f"1,{cell}\n2,\n"
    expected = read_content(content, encoding="utf-8")
    pd.testing.assert_frame_equal(read_content(content), expected)
