"""L1 and elastic-net penalties."""
