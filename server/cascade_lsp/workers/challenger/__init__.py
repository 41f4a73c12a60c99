"""A model that writes one test file, aimed where a change is most likely wrong."""
