"""A notice reaches the webhook as plain text."""

from simgate.evidence.notices import post_notice
from tests.support.workspaces import set_params


def test_a_notice_stays_text_outlasts_a_busy_webhook_and_shows_no_secret(workspace, webhook, capsys):
    set_params(workspace.root, serve__notify=["failure"])
    webhook.statuses += [429, 503]
    post_notice(workspace, "verdict", "This is not asked for.")
    post_notice(workspace, "failure", "<!channel> & <https://a|b>")
    assert webhook.heard == ["workspace: &lt;!channel&gt; &amp; &lt;https://a|b&gt;"]
    webhook.statuses += [404]
    post_notice(workspace, "failure", "Again")
    assert capsys.readouterr().err == "The webhook did not take a notice: it answered 404.\n"
