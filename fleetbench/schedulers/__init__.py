"""Takes failing nodes out of a scheduler's service, and returns those that are repaired."""
