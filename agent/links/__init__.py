"""Link cases: who runs with whom, and the running of their steps on one node or two."""
