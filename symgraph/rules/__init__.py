"""Symptoms in, findings out: which rule, how severe, and what is joined. All of it is pure."""
