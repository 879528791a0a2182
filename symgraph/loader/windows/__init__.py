"""The policy of the Windows loader, as Python calls it."""
