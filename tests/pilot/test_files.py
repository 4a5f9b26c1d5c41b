"""One small table, saved in the ways that people save it."""

from pathlib import Path

import pandas as pd
import pytest

from prestudy.errors import InputError
from prestudy.families.table import FAMILIES
from prestudy.model.formula import parse_formula
from prestudy.pilot.reading import columns, sources
from prestudy.pilot.reading.reader import read_pilot

FORMULA, GAUSSIAN = parse_formula("y ~ größe + (1 | id)"), FAMILIES["gaussian"]
PLAIN = "id,größe,y\n1,très gros,1.5\n2,petit,-0.25\n10,petit,1234\n"
GERMAN = PLAIN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {
        "y": [1.5, -0.25, 1234],
        "größe": pd.Categorical(["très gros", "petit", "petit"]),
        "id": pd.Categorical(["1", "2", "10"], ["1", "2", "10"]),
    }
)
FRAME = pd.DataFrame({"id": [1.0, 2, 10], "größe": [*EXPECTED["größe"]], "y": EXPECTED.y})
SAVED = {
    "plain": PLAIN,
    "semicolons": GERMAN,
    "tabs": GERMAN.replace(";", "\t"),
    "excel": "\ufeffsep=;\r\n" + GERMAN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "titles": "Pilot: y by größe\ny\n;;\n" + GERMAN + "\n;;\n",
    "padded": PLAIN.replace(",", " , ").replace("größe", "GRÖßE"),
    "decomposed": PLAIN.replace("ö", "o\u0308").replace("è", "e\u0300").replace(" ", "\xa0"),
    "trailing commas": PLAIN.replace("5\n", "5,\n").replace("4\n", "4,\n"),
    "quoted commas": PLAIN.replace("1.5", '"1,5"').replace("-0.25", '"−0,25"'),
    "thousands": GERMAN.replace("1234", "1.234,00"),
    "write.csv": '"","id","größe","y"\n"1",1,"très gros",1.5\n"2",2,"petit",-.25\n'
    '"3",10,"petit",1234',
    "write.table": '"id" "größe" "y"\n"1" 1 "très gros" 1.5\n"2" 2 "petit" -.25\n'
    '"3" 10 "petit" 1234',
    "short header": "id,größe,y\n1,1,très gros,1.5\n2,2,petit,-.25\n3,10,petit,1234\n",
    "spss": GERMAN + "11;petit; \n12;#NULL!;3\n",
}


def read(source, **options):
    return read_pilot(source, FORMULA, GAUSSIAN, **options)


@pytest.fixture
def save(tmp_path):
    def write(text, name="pilot.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize("form", SAVED)
def test_text_files(save, form):
    pd.testing.assert_frame_equal(read(save(SAVED[form])).data, EXPECTED)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_naming(save, encoding):
    path = save(GERMAN, encoding=encoding)
    with pytest.raises(InputError, match=f"pilot.csv:1: .*--encoding.*{encoding}"):
        read(path)
    pd.testing.assert_frame_equal(read(path, encoding=encoding).data, EXPECTED)


def test_one_column_keeps_its_decimal_commas(save):
    pilot = read_pilot(save("y\n1,5\n2,25\n"), parse_formula("y ~ 1"), GAUSSIAN)
    assert pilot.data.y.tolist() == [1.5, 2.25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,größe,y\n", "no rows"),
        (PLAIN.replace("größe", "gößre"), ":1: unknown column 'größe'. Choose from: id, gößre"),
        ("id,größe,y,y\n1,a,2,3\n", "columns 3 .* and 4 .* could each be 'y'"),
        (PLAIN.replace("-0.25", "-0,25"), ":3: this row has 4 cells"),
        ("y,größe,id\n7,5,a,1\n3,25,b,2\n", ":2: this row has 4 cells"),
        (PLAIN.replace("très", '"très'), ":2: a quotation mark"),
        (PLAIN + "Total,all,1235.25\n", ":5: the row 'Total'"),
        ('Title\n\nid,größe,y\n1,"a\nb",2\n\n2,a,3\n3,a,4o\n', ":8: 'y' has the value '4o'"),
    ],
)
def test_errors_name_the_line(save, text, message):
    with pytest.raises(InputError, match=message):
        read(save(text))


def test_frames_and_parquet(tmp_path):
    indexed = FRAME.set_index("id")
    indexed.to_parquet(tmp_path / "pilot.parquet")
    for source in (FRAME, indexed, EXPECTED, tmp_path / "pilot.parquet"):
        pd.testing.assert_frame_equal(read(source).data, EXPECTED)


def test_workbooks(tmp_path):
    path = tmp_path / "pilot.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["y is the score"]}).to_excel(book, sheet_name="about")
        FRAME.to_excel(book, sheet_name="data", startrow=3, startcol=2)
    pd.testing.assert_frame_equal(read(path).data, EXPECTED)
    with pd.ExcelWriter(path, mode="a") as book:
        dated = FRAME.assign(y=[1.234, pd.Timestamp("2024-05-01"), 2])
        dated.to_excel(book, sheet_name="more", startrow=3)
    with pytest.raises(InputError, match=r"data, more .* --sheet"):
        read(path)
    with pytest.raises(InputError, match=r"\[more\]:6: 'y' has the value '2024-05-01"):
        read(path, sheet="more")
    with pytest.raises(InputError, match="Did you mean 'data'"):
        read(path, sheet="dta")


@pytest.mark.parametrize("name", ["pilot.xlsx", "pilot.parquet", "pilot.sav"])
def test_files_that_are_not_what_they_say(save, name):
    with pytest.raises(InputError, match=name):
        read(save(PLAIN, name))


def test_absent_file(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        read(tmp_path / "absent.csv")


def test_limits(save, monkeypatch):
    monkeypatch.setattr(columns, "MAX_ROWS", 2)
    for source in (save(PLAIN), FRAME):
        with pytest.raises(InputError, match="more than 2 rows"):
            read(source)
    monkeypatch.setattr(sources, "MAX_MEGABYTES", 0)
    with pytest.raises(InputError, match="limit for this kind of file"):
        read(save(PLAIN))


def test_a_published_pilot_reads_as_pandas_reads_it():
    path = Path(__file__).parents[3] / "shared" / "reference" / "data" / "pilot_embodied.csv"
    if not path.exists():
        pytest.skip("the reference data in ../shared are not part of the repository")
    formula = parse_formula("correct ~ group + pre_score_z + (1 | pid) + (group | item_id)")
    data = read_pilot(path, formula, FAMILIES["bernoulli"]).data
    expected = pd.read_csv(path, dtype={"item_id": str})[data.columns]
    pd.testing.assert_frame_equal(data.astype(expected.dtypes), expected)
