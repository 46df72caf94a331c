"""A folder for each family of methods."""
