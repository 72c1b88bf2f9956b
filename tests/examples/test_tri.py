"""TRI's published rollouts go through the whole flow."""

from pathlib import Path

import pytest

from tests.support.commands import command
from tests.support.workspaces import make_workspace

pytestmark = pytest.mark.manual


def test_tris_rollouts_go_through_the_whole_flow(tmp_path, prefect_url, public_data, browser):
    root = make_workspace(tmp_path / "workspace").root
    taken = command(root, "results", "import", public_data / "paired" / "tri_lbm_trials.csv")
    assert (taken["episodes"]["total"], taken["trials"]["new"], taken["quarantined"]) == (3586, 900, 0)
    answer = command(root, "run", "--candidate", "lbm-finetuned", PREFECT_API_URL=prefect_url)
    assert answer.status in (10, 11) and len(answer["tasks"]) == 3 and "3,586 imported" in answer.err
    assert [(task["n"], task["level"]) for task in command(root, "correlate")["tasks"]] == [(3, "unknown")] * 3
    page = browser.new_page()
    page.goto(Path(answer["report"]).as_uri())
    kiwi = page.locator("section", has=page.locator("h2", has_text="trials of putkiwi")).locator(".cells tr")
    [row] = [
        " ".join(text.split()) for text in kiwi.all_inner_texts() if text.split()[:2] == ["lbm-finetuned", "nominal"]
    ]
    assert "9% 18/200" in row and "82% 41/50" in row
    assert "3,586 episodes" in page.inner_text("header") and "cannot be replayed" in page.inner_text("#scenarios")
