"""The nodes' dependencies as wheels, for a cluster on which nothing may be installed.

This package runs where those dependencies are still missing, so it imports none of them.
"""
