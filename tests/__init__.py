"""simgate's tests, in folders that mirror the package."""

import pytest

# This has to come before the first import of the support package, so that its assertions explain their failures.
pytest.register_assert_rewrite("tests.support")
