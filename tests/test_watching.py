"""When the inbox is announced, and what the webhook is told."""

from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import set_params

from simgate.evidence.notices import tell
from simgate.fleet.sources.watcher import LONGEST_WAIT_S, InboxWatcher


def announcements(sizes):
    """The times at which an inbox that has so many files at each look, 3 s apart, is announced, and for how many."""
    watcher, found = InboxWatcher(), []
    for now, size in zip(count(0, 3), sizes):
        if news := watcher.look({(f"{n}.csv", "stamp") for n in range(size)}, now):
            watcher.announced()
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


def test_a_notice_stays_text_outlasts_a_busy_webhook_and_shows_no_secret(workspace, webhook, capsys):
    set_params(workspace.root, serve__notify=["failure"])
    webhook.statuses += [429, 503]
    tell(workspace, "verdict", "This is not asked for.")
    tell(workspace, "failure", "<!channel> & <https://a|b>")
    assert webhook.heard == ["workspace: &lt;!channel&gt; &amp; &lt;https://a|b&gt;"]
    webhook.statuses += [404]
    tell(workspace, "failure", "Again")
    assert capsys.readouterr().err == "The webhook did not take a notice: it answered 404.\n"


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("cron", "0 25 * * *", "Bad hour"),
        ("cron", "nightly", "five fields"),
        ("timezone", "Europe/Berln", "Europe/Berlin"),
    ],
)
def test_a_bad_schedule_is_refused_by_line(workspace, simgate, key, value, said):
    set_params(workspace.root, **{f"serve__{key}": value})
    answer = simgate("serve")
    assert answer.status == 2 and said in answer["error"] and "params.yaml:" in answer["error"]
