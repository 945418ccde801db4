"""Kernel sources, what each architecture can run, and how to compile and launch it. No GPU."""
