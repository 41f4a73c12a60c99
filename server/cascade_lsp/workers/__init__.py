"""Whatever makes a change: an assignment goes in; a change, its cost and some words come out."""
