"""Everything that measures. It yields outcomes, and knows no store."""
