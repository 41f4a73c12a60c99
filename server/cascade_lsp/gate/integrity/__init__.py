"""The model cannot change its checks: what it may not edit, and what in a diff would fool a check."""
