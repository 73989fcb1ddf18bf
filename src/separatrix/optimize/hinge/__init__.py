"""The hinge loss, with a proved gap."""
