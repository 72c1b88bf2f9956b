"""The episode store stays within its size, and retains what is needed."""

import os

from simgate.rollout.store import EpisodeStore
from simgate.rollout.table import OUTCOMES


def test_the_store_drops_what_was_used_longest_ago_and_never_what_is_needed(tmp_path):
    store = EpisodeStore(tmp_path)
    for age, name in enumerate("abcd"):
        store.add(name, OUTCOMES.of([{"key": name}]))
        os.utime(tmp_path / name, (age, age))
    store.load(["b"])
    store.trim(3.5 * next(tmp_path.glob("a/*")).stat().st_size, needed_contexts={"a"})
    assert sorted(store.load("abcd")["key"]) == ["a", "b", "d"]
