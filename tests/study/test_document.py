import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prestudy.errors import InputError
from prestudy.study.document import MAX_BYTES, parse_change, parse_document, read_document


def parsed(text):
    return parse_document(text, "study.yaml")


def changed(text, change):
    return parsed(text).changed(*parse_change(change)).data


def test_scalars_stay_text():
    data = parsed("levels: [no, yes, 010, 1e3, 2020-01-01, 'null']\nempty:").data
    assert data == {"levels": ["no", "yes", "010", "1e3", "2020-01-01", "null"], "empty": None}


def test_tags_build_no_objects():
    assert parsed("a: !!python/object/apply:os.getcwd []").data == {"a": []}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", r"study.yaml:3: a: is repeated; it is also at study.yaml:1"),
        ("x:\n  y: {draw: normal(0, 1), per: id}", r'study.yaml:2: x.y: .* write "normal\(0, 1\)"'),
        ("x: [student_t(3, 0, 2.5)]", r'write "student_t\(3, 0, 2.5\)"'),
        ("b: [0,15, 0,40]", "is 0,15 one number or two"),
        ("b: [1,000]", "is 1,000 one number or two"),
        ("a:\n\tb: 1", "study.yaml:2: YAML takes spaces"),
        ("a: `x:y` / 2", "double quotes"),
        ("a: {Intercept[1]: 2}", "double quotes"),
        ("a: [1, 2\nb: 3", "study.yaml:2: not valid YAML"),
        ("a: &a [*a]", "nesting"),
        ("[" * 2000, "nested more than"),
    ],
)
def test_faults_name_their_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        parsed(text)


def test_a_list_without_spaces_is_a_list():
    assert parsed("n: [100,150,200]").data == {"n": ["100", "150", "200"]}


def test_aliases_cannot_blow_up():
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x]"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 15)]
    start = time.process_time()
    with pytest.raises(InputError, match="more than 50,000 values"):
        parsed("\n".join(lines))
    assert time.process_time() - start < 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "s.yaml").write_bytes("# é\r\nlevels: [größer, b]\r\n".encode(encoding))
    assert read_document(tmp_path / "s.yaml").data == {"levels": ["größer", "b"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is YAML"), (b"a: gr\xf6\xdfer", "UTF-8"), (b"#" * (MAX_BYTES + 1), "at most")],
    ids=["empty", "latin", "huge"],
)
def test_files_that_are_no_study(tmp_path, content, message):
    (tmp_path / "s.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_document(tmp_path / "s.yaml")


def test_changes_set_replace_and_delete():
    assert changed("a: {b: 1, c: 2}", "a.b=[3]") == {"a": {"b": ["3"], "c": "2"}}
    assert changed("a: {b: 1, c: 2}", "a={d: 4}") == {"a": {"d": "4"}}
    assert changed("a: {b: 1, c: 2}", "a.b=null") == {"a": {"c": "2"}}
    assert changed("a: 1", "fit.draws=5") == {"a": "1", "fit": {"draws": "5"}}
    assert changed("a: 1", "truth.pre.score=5")["truth"] == {"pre.score": "5"}


@pytest.mark.parametrize("change", ["a", "a=", "a.b=1", "b=null"])
def test_bad_changes_are_refused(change):
    with pytest.raises(InputError, match="--set"):
        changed("a: 1", change)


@given(st.text(alphabet="ab01:,-[]{}()&*!|>'\"#?% \n\t`", max_size=40))
def test_any_text_gives_a_document_or_an_input_error(text):
    try:
        place = parsed(text).places[()]
    except InputError as error:
        place = error.place
    assert place.startswith("study.yaml")
