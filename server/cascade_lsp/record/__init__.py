"""What is known of a run, as plain data that every other part derives its view from."""
