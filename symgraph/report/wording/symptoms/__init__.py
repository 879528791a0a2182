"""What each symptom says."""
