"""From an adapter to attributions and figures."""
