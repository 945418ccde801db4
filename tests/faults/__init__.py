"""A package, so that the cluster which these tests share ends with the last of them."""
