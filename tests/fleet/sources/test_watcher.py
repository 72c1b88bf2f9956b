"""New files in the inbox are announced once and in time."""

from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from simgate.fleet.sources.watcher import LONGEST_WAIT_S, InboxWatcher


def announcements(sizes):
    """The times at which an inbox that has so many files at each look, 3 s apart, is announced, and for how many."""
    watcher, found = InboxWatcher(), []
    for now, size in zip(count(0, 3), sizes):
        if news := watcher.count_new_files({(f"{n}.csv", "stamp") for n in range(size)}, now):
            watcher.mark_announced()
            found.append((now, news))
    return found


def test_a_burst_is_one_event_and_what_was_there_at_the_start_is_another():
    assert announcements([2, 2, 2, 100, 300, 502, 502, 502]) == [(3, 2), (18, 500)]
    assert announcements([0] * 5) == []


@given(st.lists(st.integers(0, 3), max_size=80))
def test_each_file_is_announced_once_and_in_time(arrivals):
    sizes = [sum(arrivals[: place + 1]) for place in range(len(arrivals) + 2)]
    found = announcements(sizes)
    assert sum(news for _, news in found) == sum(arrivals)
    for place, size in enumerate(sizes):
        assert sum(news for at, news in found if at <= 3 * place + LONGEST_WAIT_S) >= size
