"""The temporary prefix in which an archive is simulated."""
