"""A stand-in for CANN: host-backed libraries for torch_npu and aclnn callers. See docs/stand-in.md."""

from .build import unavailable
from .card import Card, Launch, Settings
from .fault import Fault
from .report import Report, Violation

__all__ = ["Card", "Fault", "Launch", "Report", "Settings", "Violation", "unavailable"]
