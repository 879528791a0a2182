"""The field trial: symgraph against real imports, in working and in broken environments."""
