"""The three wire formats, and the neutral form that they are translated through. No I/O."""
