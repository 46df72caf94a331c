"""The classical methods, which assume independent inputs."""
