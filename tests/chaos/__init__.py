"""Jobs whose runs are witnessed from outside, while replicas and their database fail."""
