"""Totals and comments are skipped, and a trial or an incident that shares a word with them is not."""

import pytest

from simgate.fleet.mapping import NO_MAPPING
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.reading import read_file
from simgate.fleet.sources.folder import FolderSource

TRIALS = "id,checkpoint,stratum,success,code\n1,a,nominal,1,\n2,a,nominal,0,\n"
COUNTS = "checkpoint,stratum,successes,trials,code\na,light,9,10,\nb,light,5,10,\na,heavy,8,10,\n"
INCIDENTS = "id,date,type,description\nA-1,2025-03-14,collision,\nA-2,2025-03-14,slip,\n"
LOG = "message,time,level\nstarted,0.1,info\nmoving,0.2,info\n"


@pytest.mark.parametrize(
    ("table", "row", "fate"),
    [
        (TRIALS, "3,a,nominal,fail,slip total", "taken"),
        (TRIALS, "3,a,average,0,", "taken"),
        (TRIALS, "3,mean,overall,1,", "taken"),
        (TRIALS, "# 3,a,nominal,fail,", "taken"),
        (TRIALS, "3,All,nominal,fail,", "taken"),
        (TRIALS, "3,a,overall,faild,", "quarantined"),
        (TRIALS, "Total,,,1,", "skipped"),
        (TRIALS, "Overall,a,,PASS,", "skipped"),
        (TRIALS, "# 3,a,nominal,pass,", "skipped"),
        (COUNTS, "# a,wet,50,50,", "skipped"),
        (COUNTS, "# a,wet,40,50,", "quarantined"),
        ("checkpoint,successes,trials\na,45,50\n", "Overall,45,50", "skipped"),
        (TRIALS, "Total,a,,1,", "skipped"),
        (TRIALS, "Total,,,1/2,", "skipped"),
        (TRIALS, "Mean,a,,0.5,", "skipped"),
        (TRIALS, "# checked by Ann, on Monday,,,", "skipped"),
        (COUNTS, "a,wet,3,10,slip total", "taken"),
        (COUNTS, "a,average,3,10,", "quarantined"),
        (COUNTS, "a,average,8,10,", "quarantined"),
        (COUNTS, "a,overall,17,20,", "skipped"),
        ("description,date\nIt fell,2025-03-14\n", "#3 arm struck an operator,", "taken"),
        (COUNTS, "a,Total,17,20,", "skipped"),
        (COUNTS, "Overall,,22,30,", "skipped"),
        (COUNTS, "Average,,7.3,10,", "skipped"),
        (INCIDENTS, "A-3,2025-03-14,slip total,", "taken"),
        (INCIDENTS, "# 3,,,struck an operator", "taken"),
        (INCIDENTS, "Overall,,collision,struck an operator", "taken"),
        (INCIDENTS, "Total,,2,", "skipped"),
        (INCIDENTS, "Total,,,2 incidents", "skipped"),
        (LOG, "# emergency stop,0.3,error", "taken"),
        (LOG, "# a comment,,", "skipped"),
    ],
)
def test_a_row_is_skipped_only_if_it_says_nothing_of_its_own(tmp_path, table, row, fate):
    path = tmp_path / "table.csv"
    path.write_text(f"{table}{row}\n")
    with read_file(path, path.name, FolderSource(path), NO_MAPPING, FleetPlugins()) as contents:
        taken = contents.good_rows - (table.count("\n") - 1)
        assert (taken, len(contents.quarantine)) == (fate == "taken", fate == "quarantined")
