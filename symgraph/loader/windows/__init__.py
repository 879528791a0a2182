"""The rules of the Windows loader, as Python calls it."""
