"""Container images and root folders: another machine's whole disk."""
