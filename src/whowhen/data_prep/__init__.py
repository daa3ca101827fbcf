"""From files to trajectories, and from trajectories to examples."""
