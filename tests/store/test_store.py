import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prestudy import RunError
from prestudy.files import atomically
from prestudy.inference.estimates import PROBABILITIES, Estimates, Result
from prestudy.store.blocks import Blocks, Span
from prestudy.store.estimates import DataDigests, Outcome, tabulate
from prestudy.store.folder import ResultsFolder
from prestudy.store.tables import read_table, write_table


def store(blocks, span):
    outcomes = [Outcome(rep, "", [0, 0], Result("stan", "failed")) for rep in span.reps]
    blocks.write(span, tabulate(["a", "b"], outcomes))


spans = st.tuples(st.integers(1, 30), st.integers(0, 12)).map(lambda s: Span(s[0], sum(s)))


@given(st.lists(spans, max_size=5), st.integers(1, 35))
def test_gaps_are_exactly_what_is_not_stored_and_reading_gives_each_rep_once(
    tmp_path_factory, stored, reps
):
    blocks = Blocks(tmp_path_factory.mktemp("key"))
    for span in stored:
        store(blocks, span)
    gaps = blocks.cover(reps)[1]
    missing = set(range(1, reps + 1)).difference(*(span.reps for span in stored))
    assert [rep for gap in gaps for rep in gap.reps] == sorted(missing)
    for gap in gaps:
        store(blocks, gap)
    assert blocks.read(reps, False)["rep"].to_pylist() == [
        rep for rep in range(1, reps + 1) for _ in "ab"
    ]


def test_chosen_replications_are_read_in_full_or_refused(tmp_path):
    blocks = Blocks(tmp_path)
    store(blocks, Span(3, 5))
    assert blocks.read_some([3, 5], False)["rep"].to_pylist() == [3, 3, 5, 5]
    with pytest.raises(RunError, match="1 fits"):
        blocks.read_some([2, 5], False)


@pytest.mark.parametrize(("center", "scale"), [(0, 1), (1e6, 1e-3), (-3, 1e8)])
def test_stored_quantiles_keep_four_digits_of_their_spread(center, scale):
    quantiles = center + scale * np.log(PROBABILITIES)
    fit = Result("stan", "ok", estimates=Estimates({}, quantiles[None]))
    (stored,) = tabulate(["a"], [Outcome(1, "", [0], fit)])["quantiles"].to_pylist()
    np.testing.assert_allclose(stored, quantiles, rtol=0, atol=1e-4 * scale)


def test_a_digest_sees_the_seventh_digit_and_not_the_last():
    y = np.random.default_rng(1).normal(size=20)
    changes = np.outer([0, 1e-15, 2e-7], np.arange(20) == 7)
    first, rounded, changed = DataDigests()({"y": y * (1 + changes)})
    assert first == rounded != changed


def test_a_copied_record_removes_nothing_outside_its_folder(tmp_path):
    folder, outside = ResultsFolder(tmp_path / "results"), tmp_path / "thesis.tex"
    folder.path.mkdir()
    outside.write_text("mine")
    folder.record_path("figures").write_text('{"fingerprint": "", "files": {"../thesis.tex": ""}}')
    folder.withdraw("figures")
    assert outside.exists()


def test_a_truncated_block_is_a_gap(tmp_path):
    blocks, span = Blocks(tmp_path), Span(1, 5)
    store(blocks, span)
    blocks.path(span).write_bytes(blocks.path(span).read_bytes()[:-100])
    assert blocks.cover(5) == ([], [span])


def test_a_block_with_a_changed_byte_is_set_aside(tmp_path):
    blocks, span = Blocks(tmp_path), Span(1, 500)
    store(blocks, span)
    content = bytearray(blocks.path(span).read_bytes())
    content[200] ^= 1
    blocks.path(span).write_bytes(content)
    with pytest.raises(RunError, match="damaged"):
        blocks.read(500, False)
    assert blocks.cover(500) == ([], [span])


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "table").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomically(tmp_path / "table") as unfinished:
        unfinished.write_text("ne")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("table", "old")]


def test_names_stay_text_in_a_spreadsheet_and_come_back_whole(tmp_path):
    names = ["=1+1", "-cue", "@a", "'quoted", "NA", "010", "größer, oder nicht"]
    write_table(tmp_path / "power.csv", pd.DataFrame({"scenario": names, "probability": -0.1}))
    assert (tmp_path / "power.csv").read_text().splitlines()[1:3] == ["'=1+1,-0.1", "'-cue,-0.1"]
    assert read_table(tmp_path / "power.csv")["scenario"].tolist() == names


def test_a_stage_removes_only_its_own_outdated_files(tmp_path):
    folder = ResultsFolder(tmp_path)
    old, new, users = (tmp_path / name for name in ("old.png", "new.png", "mine.png"))
    users.write_text("mine")
    for fingerprint, file in (("first", old), ("second", new)):
        with folder.publishing("figures", fingerprint) as staged:
            (staged / file.name).write_text(file.name)
    assert sorted(file.name for file in tmp_path.glob("*.png")) == ["mine.png", "new.png"]
    assert folder.is_current("figures", "second")
    assert not folder.is_current("figures", "first")
    new.write_text("edited")
    assert not folder.is_current("figures", "second")
