"""Finding the files that a user names, and writing so that nothing is lost."""
