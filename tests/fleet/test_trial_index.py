"""The index names each stored file that can change how a sheet's trials are sorted, and leaves out unrelated ones."""

from datetime import datetime

import pytest

from simgate.fleet.trial_index import TrialIndex


def trial(ref, time, group="new", start_id=None):
    moment = time and datetime.fromisoformat(f"{time}+00:00")
    return {"ref": ref, "time": moment, "group": group, "start_id": start_id}


STORED = trial("7", "2025-03-14 23:30:20", group="old", start_id="s1") | {"source": "a.csv", "source_sha256": "aaa"}


@pytest.mark.parametrize(
    ("new", "source", "is_compared"),
    [
        pytest.param(trial("x", "2025-06-01 08:00", group="old"), "b.csv", True, id="same group"),
        pytest.param(trial("007", "2025-03-15 01:30"), "b.csv", True, id="same id in another zone"),
        pytest.param(trial("8", "2025-03-14 23:30"), "b.csv", True, id="same minute"),
        pytest.param(trial(None, "2025-03-14 00:00"), "b.csv", True, id="id and clock dropped"),
        pytest.param(trial(None, None), "b.csv", True, id="id and time dropped"),
        pytest.param(trial("7", "2025-06-01 08:00"), "a.csv", True, id="same id in a file of the same name"),
        pytest.param(trial("7", "2025-06-01 08:00", start_id="s1"), "b.csv", True, id="same planned start"),
        pytest.param(trial("7", "2025-06-01 08:00"), "b.csv", False, id="same id months later"),
        pytest.param(trial("8", "2025-03-14 23:31"), "b.csv", False, id="another id and minute"),
    ],
)
def test_a_stored_file_is_compared_only_if_it_may_have_the_trial(new, source, is_compared):
    index = TrialIndex()
    index.add([STORED])
    assert index.files_to_compare([new], source, "bbb") == ({"aaa"} if is_compared else set())
