"""`simgate init` leaves existing files alone."""


def test_init_overwrites_nothing(workspace, simgate):
    before = (workspace.root / "params.yaml").read_text()
    answer = simgate("init", workspace.root)
    assert answer.status == 2 and "already holds" in answer["error"]
    assert (workspace.root / "params.yaml").read_text() == before
