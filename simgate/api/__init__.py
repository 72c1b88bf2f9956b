"""The Python API. `simgate/__init__.py` exports its public names."""
