"""Results that other programs measured, as rows of the store."""
