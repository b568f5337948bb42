"""The one run loop, and what leads into it: a request, a resumed run, a confirmation, a cluster."""
