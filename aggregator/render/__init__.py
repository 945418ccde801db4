"""Rows and reports as text. Whatever was stored stays text in every format."""
