"""Which model works next. These are pure decisions: nothing here does any I/O."""
