"""The command starts without its heavy libraries."""

import subprocess
import sys


def test_help_imports_no_heavy_library():
    code = (
        "import sys, simgate.cli.app; print({'numpy', 'polars', 'pydantic', "
        "'prefect', 'mlflow', 'dvc'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
