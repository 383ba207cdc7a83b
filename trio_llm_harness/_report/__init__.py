"""The HTML report. Only `plugin` imports pytest."""

from .data import Picture, Status
from .drawing import picture
from .page import check_path, write_page

__all__ = ["Picture", "Status", "check_path", "picture", "write_page"]
