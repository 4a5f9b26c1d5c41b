import re

import matplotlib
from report.synthetic import make_run

from prestudy.model.estimands import uses_mean
from prestudy.report.draw import size_axis
from prestudy.report.lettering import text_width, wrap
from prestudy.report.power_curves import power_curves
from prestudy.report.saving import file_stems, save_figure
from prestudy.report.text import distinctly


def test_stems_are_safe_and_unique_whatever_the_case():
    names = ["a:b", "a_b", "A_B", "a_b_2", "../x", "é", "e", "反応", "時間", "x" * 300, "x" * 301]
    stems = file_stems(names)
    assert len({stem.lower() for stem in stems.values()}) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_]{1,64}", stem) for stem in stems.values())
    assert stems["a:b"] == "a_b"


def test_files_are_the_same_at_any_time_and_under_any_settings(tmp_path, monkeypatch):
    def saved(folder):
        ((stem, figure),) = power_curves(make_run({"n": [20, 40]}, reps=5))
        return [path.read_bytes() for path in save_figure(figure, tmp_path / folder, stem)]

    png, pdf = saved("first")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with matplotlib.rc_context({"font.size": 30, "savefig.bbox": "tight"}):
        assert saved("second") == [png, pdf]
        assert matplotlib.rcParams["font.size"] == 30
    assert png.startswith(b"\x89PNG") and pdf.startswith(b"%PDF")
    assert b"CreationDate" not in pdf and b"/Type3" not in pdf
    assert len(list((tmp_path / "first").iterdir())) == 2


def test_wrapping_keeps_the_text_or_both_its_ends():
    name = "cor_item_id__Intercept__" + "w" * 60 + "END"
    assert wrap(name, 1.0).replace("\n", "") == name
    assert re.fullmatch("cor_.*….*END", wrap(name, 1.0, most=1))
    assert text_width(wrap(name, 1.0)) <= 1.0 and text_width(wrap(name, 1.0, most=2)) <= 1.0


def test_close_values_get_different_labels():
    assert distinctly([0.123456, 0.123457, -2000]) == ["0.123456", "0.123457", "−2,000"]


def test_the_size_axis_is_the_one_that_sets_the_first_unit():
    def cells(people):
        return [
            {
                "coordinates": {"effect": effect, "items": items, "half": half},
                "spec": {"design": {"units": {"id": {"n": people(half)}, "item": {"n": items}}}},
            }
            for effect in (0, 1)
            for items in (4, 8)
            for half in (10, 20)
        ]

    assert size_axis(cells(lambda half: 2 * half)) == "half"
    assert size_axis(cells(lambda _: 30)) == "items"
    assert size_axis(cells(lambda _: 30)[:2]) is None


def test_only_a_call_of_mean_is_for_a_typical_unit():
    assert uses_mean("log(mean(group=a))") and not uses_mean("exp(mean_age)")
