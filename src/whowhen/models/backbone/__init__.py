"""A base model: finding it, loading it and running it fast."""
