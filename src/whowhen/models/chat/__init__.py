"""Chat models, local and remote."""
