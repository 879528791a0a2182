"""What all faults and causes build on, and how they become findings. Start at diagnosis.py."""
