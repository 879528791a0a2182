"""Text for a person to read. `report.py` has what all commands share."""
