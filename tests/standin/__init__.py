"""A stand-in for CANN: host-backed libraries that torch_npu and aclnn callers run on. See docs/stand-in.md."""

from .build import unavailable
from .card import Card, Launch, Settings
from .fault import Fault
from .report import Report, Violation

__all__ = ["Card", "Fault", "Launch", "Report", "Settings", "Violation", "unavailable"]
