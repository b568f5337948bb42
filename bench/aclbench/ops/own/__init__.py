"""The parts of a user's own operator, which `ops.custom` puts together."""
