"""An aclnn operator: its two C calls, made through ctypes."""
