"""What is launched, apart from the device that runs it. Only the worker imports these."""
