"""Every kind of model, and the one way to load one and to get its answers."""
