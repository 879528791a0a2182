"""Wheels and conda packages: unpacked, described, and installed into a temporary folder."""
