"""Other people's programs with known outcomes, which must be the same in a sandbox."""
