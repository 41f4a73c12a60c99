"""A file of JSON lines, to which a long benchmark appends so that it can resume."""

import json
import threading


class Journal:
    """Rows by their `id`. A later row replaces an earlier one."""

    def __init__(self, path):
        self.path, self._lock = path, threading.Lock()
        lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
        self.rows = {row["id"]: row for row in map(json.loads, lines)}

    def add(self, row):
        with self._lock:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")
            self.rows[row["id"]] = row
        return row
