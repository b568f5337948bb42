"""Ascend NPUs: torch_npu owns the device, and the two aclnn phases are called through ctypes."""
