"""Lightning modules and Hydra experiments."""
