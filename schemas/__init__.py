"""What the parts agree on: cases, suites, devices, the result row and the SKU catalogue."""
