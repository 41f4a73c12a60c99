"""Keeps a command from harming anything outside its copy: namespaces, Landlock or Seatbelt."""
