"""From a file to a frame of features at each moment."""
