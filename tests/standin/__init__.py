"""A stand-in for CANN: host-backed libraries for torch_npu and aclnn callers. See docs/stand-in.md."""

from .build import unavailable
from .card import Card, Launch, Settings
from .fault import Fault
from .report import Report, Violation
from .stubs import Stub

__all__ = ["Card", "Fault", "Launch", "Report", "Settings", "Stub", "Violation", "unavailable"]
