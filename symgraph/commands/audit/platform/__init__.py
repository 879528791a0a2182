"""What a platform tag promises, and what an archive's files need."""
