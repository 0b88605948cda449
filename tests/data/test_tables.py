import resource
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from uqrl import UqrlError
from uqrl.data.columns import typed
from uqrl.data.tables import WRITABLE, read_table, write_table

EXPECTED = {"id": ["007", "010"], "size": [1234.5, -0.25], "label": ["NA", "b, c"]}


def read(text, **options):
    Path("table.csv").write_bytes(text.encode())
    return typed(read_table("table.csv", **options))


@pytest.mark.parametrize(
    "text",
    [
        'id,size,label\n007,1234.5,NA\n010,-0.25,"b, c"\n',
        '\ufeffid, size, label\r\n007, 1234.5, NA\r\n\r\n,,\r\n010, -.25, "b, c"',
        "id;size;label\n007;1234,5;NA\n010;-0,25;b, c\n",
        "id;size;label\n007;1\u202f234,5;NA\n010;-0,25\xa0€;b, c\n",
        "sep=;\nid;size;label;;\n007;1.234,5;NA;;\n010;-2,5e-1;b, c;;\n",
        "Results, May\n\nid\tsize\tlabel\n007\t1,234.50\tNA\n010\t-0.25\tb, c\n",
        'Results,,\nid,size,label\n007,"1 234,5",NA\nid,size,label\n010,"-0,25","b, c"\n',
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(text):
    assert read(text).to_dict("list") == EXPECTED


def test_an_expected_name_finds_the_header_under_a_wide_title():
    assert read("Run,May\nx,Y\n1,2\n", expected=["y"]).to_dict("list") == {"x": [1], "Y": [2]}


def test_another_column_settles_what_a_mark_means():
    assert read("a;b\n1,234;0,5\n7;2\n").to_dict("list")["a"] == [1.234, 7]
    assert read("a;b\n1.234;0,5\n7;2\n").to_dict("list")["a"] == [1234, 7]
    assert read("a;b\n1,234;0.5\n7;2\n").to_dict("list")["a"] == [1234, 7]


def test_units_are_dropped_and_a_per_cent_is_a_hundredth():
    assert read("a,b\n5 kg,50%\n6.5 kg,2%\n").to_dict("list") == {"a": [5, 6.5], "b": [0.5, 0.02]}


def test_blanks_markers_and_dates():
    table = read("x,when,kind\n1,2020-01-31,\nn/a,,None\n,2020-02-01 12:00,a\n")
    np.testing.assert_array_equal(table["x"], [1, np.nan, np.nan])
    assert (table["when"].iloc[2] - table["when"].iloc[0]).total_seconds() == 1.5 * 86400
    assert table["kind"].isna().tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b\n1,234;x\n7;y\n", "'1,234' in row 2, which is ambiguous"),
        ("a;b\n1.234;x\n7;y\n", "'1.234' in row 2, which is ambiguous"),
        ("a,b\n" + "".join(f"{n},x\n" for n in range(20)) + "\n1O,x\n", "'1O' in row 23"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Row 3 has more cells than the header"),
        ("a,b\n1,5,2\n3,5,4\n", "Row 2 has more cells than the header"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ('a,b\n1,"2\n3,4\n', "Cannot read the table"),
        ("a,b\n", "has no rows"),
        ("", "has no rows"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(text, cause):
    with pytest.raises(UqrlError, match=cause):
        read(text)


def test_other_encodings_and_broken_files_are_named():
    for name, cause in {"a.csv": "UTF-8", "a.xlsx": "a.xlsx", "a.parquet": "a.parquet"}.items():
        Path(name).write_bytes("größe,b\n1,2".encode("cp1252"))
        with pytest.raises(UqrlError, match=cause):
            read_table(name)


cells = st.sampled_from(["007", "NA", "=1+1", "-5", "'=a", "@x", "1e5", "{=1}", "a;b", " é\n"])
cells |= st.text("a1=+-'\",; é", max_size=4)


@pytest.mark.parametrize("suffix", WRITABLE)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(texts=st.lists(cells, min_size=1, max_size=4))
def test_text_comes_back_as_it_was_written(suffix, texts):
    table = pd.DataFrame({"key": "k", "=text": texts, "last": "z"})
    write_table(path := Path(f"table{suffix}"), table)
    assert read_table(path).to_dict("list") == table.to_dict("list")


@pytest.mark.filterwarnings("ignore:Cell contents too long")
def test_no_text_becomes_a_formula_and_no_number_becomes_text():
    table = pd.DataFrame({"a": ["=1+1", "{=1}", "-2+3", "-2,5", "@x"]})
    write_table(Path("t.xlsx"), table)
    write_table(Path("t.tsv"), table)
    assert {cell.data_type for cell in openpyxl.load_workbook("t.xlsx").active["A"]} == {"s"}
    assert Path("t.tsv").read_text().split() == ["a", "'=1+1", "{=1}", "'-2+3", "-2,5", "'@x"]
    with pytest.raises(UqrlError, match="Row 2 has a text that is too long"):
        write_table(Path("t.xlsx"), pd.DataFrame({"a": ["x" * 40_000]}))


@pytest.mark.parametrize("suffix", WRITABLE)
def test_a_disk_that_fills_up_is_named_and_the_old_table_stays(suffix):
    path, limits = Path(f"table{suffix}"), resource.getrlimit(resource.RLIMIT_FSIZE)
    write_table(path, pd.DataFrame({"a": ["old"]}))
    resource.setrlimit(resource.RLIMIT_FSIZE, (9000, limits[1]))
    try:
        with pytest.raises(UqrlError, match="Cannot write table"):
            write_table(path, pd.DataFrame({"a": np.random.default_rng(0).random(9000)}))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_table(path)["a"].tolist() == ["old"]
