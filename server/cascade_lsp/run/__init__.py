"""One run: set it up, drive its attempts, and deliver its change."""
