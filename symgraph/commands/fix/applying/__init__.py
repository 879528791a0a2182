"""`fix --apply` and `fix --undo`. Nothing else in symgraph changes an environment."""
