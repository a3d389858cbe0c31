"""Finding the rows among all that a script prints."""

import csv
import io
import json
import pprint

from hypothesis import given
from hypothesis import strategies as st

from kernreg.measure.printed import printed_cases, rows_in
from kernreg.model.scripts import Script


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


FORMS = [
    json.dumps,
    as_csv,
    lambda rows: json.dumps({"meta": {"gpu": "x"}, "results": rows}, indent=1),
    lambda rows: "\n".join(f"INFO it's done: {json.dumps(row)}" for row in rows),
    lambda rows: "\r\n".join(map(repr, rows)),
    lambda rows: pprint.pformat(rows, width=30, sort_dicts=False),
]
NAMES = st.text("ab{}[],'\"\\é", min_size=1, max_size=5)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers()


@given(
    st.lists(st.fixed_dictionaries({"name": NAMES, "ms": NUMBERS}), min_size=1, max_size=4),
    st.sampled_from(FORMS),
    st.text("ab {}[]'\",:\n", max_size=30),
)
def test_rows_are_found_in_every_form_among_any_prose(rows, form, prose):
    text = f"{prose}\nResults\n{form(rows)}\nDone {prose}"
    found = [{key: row[key] for key in ("name", "ms")} for row in rows_in(text, ("name",), ["ms"])]
    assert found == rows


def test_a_row_with_no_number_is_kept_and_a_sentence_is_no_row():
    text = "k,ms\na, 1\nb,ERROR\nc d,1.5 ms\nDone in 3 s, 17\n\nfoo,bar\n"
    rows = [tuple(row.values()) for row in rows_in(text, ("k",), ["ms"])]
    assert rows == [("a", 1), ("b", "ERROR"), ("c d", "1.5 ms")]


def test_what_python_prints_of_numpy_and_of_nan_is_read(tmp_path):
    text = (
        "\ufeff\x1b[32m{'dtype': torch.half, 'a': np.float64(1.5), 'b': nan}\x1b[0m\n" + "{" * 99999
    )
    (file := tmp_path / "printed").write_text(text)
    cases = printed_cases(file, Script("s", "s.py", True, keys=("dtype",), lower=("a", "b")))
    ((shape, sample),) = cases.items()
    assert (shape, sample.values) == (("'torch.half'",), {"track_a": 1.5})
    assert "gives nan for b" in sample.problems["track_b"].reason
