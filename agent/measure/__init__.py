"""The one runner, and its data, verification and timing."""
