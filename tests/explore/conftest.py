from ..plugin.conftest import loaded, project

__all__ = ["loaded", "project"]
