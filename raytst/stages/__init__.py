"""What is prepared before training, and cached in the run by its inputs."""
