"""The trained checker: what it reads, its network, and the runtimes for it."""
