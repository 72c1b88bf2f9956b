"""The places in the checkout and in its environment that tests read."""

import sysconfig
from pathlib import Path

PROJECT = Path(__file__).parents[2]
EXAMPLE = PROJECT / "examples" / "ur3"
SCRIPTS = Path(sysconfig.get_path("scripts"))
