"""Notes without the kind, subject and reason columns are classified when the file is loaded.

tests/stored/text_only_notes.pr0f was written by a csamp that predates those columns. It records
five programs, stray1 to stray5, that each call CSAMP_ZONE_END() without a begin, and one program,
calls, that makes more than 250,000 instrumented calls.
"""

from support.profiles import get_report_json
from support.programs import ROOT

PROFILE = ROOT / "tests" / "stored" / "text_only_notes.pr0f"
STRAY_END = "unbalanced zones: a CSAMP_ZONE_END() with no begin was ignored"


def test_notes_with_equal_reasons_are_grouped() -> None:
    assert get_report_json(PROFILE)["notes"] == [
        *(f"stray{index}: {STRAY_END}" for index in (1, 2, 3)),
        f"also in 2 more processes: {STRAY_END}",
    ]


def test_call_limit_note_appears_in_the_call_view() -> None:
    notes = get_report_json("--calls", "--top", 1, PROFILE)["notes"]
    assert "calls: --calls lists only the first 250000 calls; the counts are complete" in notes
