"""Which file does each dependency resolve to, and why that one?"""
