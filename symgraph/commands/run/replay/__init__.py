"""A real run, done again in the simulated loader, which knows why things happen."""
