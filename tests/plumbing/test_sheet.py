import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.sheet import parse_sheet, read_sheet

KNOWN = ("node", "time_ms")


def rows(text):
    return [
        (row.line, row.cells["node"], row.cells["time_ms"]) for row in parse_sheet(text, "f", KNOWN)
    ]


@pytest.mark.parametrize(
    "header", ["node,time_ms", " Node , Time (ms) ", "NODE,timeMs", '"node","time-ms"']
)
def test_headings_are_known_in_any_spelling(header):
    assert rows(f"{header}\na,1\n") == [(2, "a", "1")]


def test_titles_blanks_comments_and_repeated_headers_are_skipped_but_counted():
    text = 'Report, by node\nnode;\n\nnode;time_ms\n;\n"a\nb";1\n# checked\nnode;time_ms\nc\n'
    assert rows(text) == [(6, "a\nb", "1"), (10, "c", "")]


def test_a_file_may_be_utf16_with_crlf(tmp_path):
    (path := tmp_path / "f.csv").write_bytes("node\ttime_ms\r\né\t1\r\n".encode("utf-16"))
    assert [row.cells for row in read_sheet(path, "list", KNOWN)] == [{"node": "é", "time_ms": "1"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,1\n", "f has no header line with column names such as node, time_ms"),
        ("node,time_ms,Node\n", r"line 1, column 1 \(node\): two columns have this name"),
        ("node,time_ms\na,1\nb,1,5\n", "line 3: 3 cells under 2 headings"),
        ('node,time_ms\n"a,1\nb,2\n', "line 2: broken quoting"),
    ],
)
def test_a_broken_sheet_is_refused_with_the_place(text, message):
    with pytest.raises(InputError, match=message):
        rows(text)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(*[st.text('ab,;|"\t\né', max_size=5).map("<{}>".format)] * 2), max_size=4),
    st.sampled_from(",;\t|"),
)
def test_what_a_csv_writer_wrote_is_read_back(cells, delimiter):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows([KNOWN, *cells])
    assert [row[1:] for row in rows(out.getvalue())] == cells
