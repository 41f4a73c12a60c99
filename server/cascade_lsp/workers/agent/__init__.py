"""One attempt by one model: the loop, its tools and its prompts. It knows of no second model."""
