"""Keep a workspace's dvc.yaml in step with the installed release, and keep the team's own edits in it.

The workspace has a copy of the release's file as it was last followed. That is the base of a three-way merge.
"""

import io
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from simgate.errors import InputError, describe_error
from simgate.workspace.pipeline.merging import Conflict, merge_pipelines
from simgate.workspace.storage import write_atomic

FOLLOWED = ".dvc/simgate-pipeline.yaml"
_FIRST_RELEASE = Path(__file__).with_name("first-release.yaml")
"""The base for a workspace that has no copy, as those of the first release have not."""


def template_folder() -> Path:
    """Return where the files lie that `simgate init` hands out: in a wheel's data, or else in the checkout."""
    package = Path(__file__).parents[2]
    return package / "template" if (package / "template" / "dvc.yaml").is_file() else package.parent


def write_pipeline(root: Path) -> None:
    """Give a new workspace the release's pipeline."""
    released = (template_folder() / "dvc.yaml").read_bytes()
    (root / "dvc.yaml").write_bytes(released)
    (root / FOLLOWED).write_bytes(released)


def follow_release(root: Path) -> bool:
    """Merge into dvc.yaml what the installed release has changed, and say whether that altered the file."""
    path = root / "dvc.yaml"
    template = template_folder() / "dvc.yaml"
    followed = root / FOLLOWED if (root / FOLLOWED).is_file() else _FIRST_RELEASE
    released = template.read_bytes()
    if followed.read_bytes() == released or path.samefile(template):
        return False
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    try:
        pipeline = yaml.load(path)
        before = YAML().load(path)
        merge_pipelines(YAML().load(followed), pipeline, YAML().load(template))
    except YAMLError as error:
        raise InputError(f"{path} or {followed} is not valid YAML: {describe_error(error)}") from error
    except Conflict as conflict:
        raise InputError(
            f"{path} cannot follow this release of simgate, and is left as it is: {conflict} Take that edit out, "
            f"run again, and then put it back. The release's own file is {template}."
        ) from conflict
    is_altered = pipeline != before
    if is_altered:
        text = io.BytesIO()
        yaml.dump(pipeline, text)
        write_atomic(path, text.getvalue())
    write_atomic(root / FOLLOWED, released)  # It comes last. After a kill in between, the merge finds nothing to do.
    return bool(is_altered)
