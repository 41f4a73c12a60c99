"""Lines from the coverage that Node itself writes. It is used only for code that ran as it is on disk."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cascade_lsp.gate.checks.invocation import as_line
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.checks.lines.collector import Collector, measured
from cascade_lsp.gate.results import Lines
from cascade_lsp.workspace.functions import outline
from cascade_lsp.workspace.outline.source import WORD, MaskedText

# A process that is killed writes no coverage, so each one says that it has begun.
# `node --test` itself only starts others, and writes none either.
_PRELOAD = """\
try {
  if (!process.execArgv.includes("--test"))
    require("fs").writeFileSync(`${__dirname}/began-${process.pid}`, "");
} catch {}
"""
_OWN_LOADER = re.compile(r"\b(jest|vitest)\b")
_OTHER_CODE = re.compile(
    r"/node_modules/(jest|vitest|vite|esbuild|webpack|rollup|@babel/core|@swc|typescript|tsx|ts-node|nyc"
    r"|playwright[\w-]*|puppeteer[\w-]*|cypress|karma|jsdom)/"
)
"""Tools that run a file in another form, or somewhere else."""
_BUILT = re.compile(r"(^|/)(dist|build|out|\.\w+)/|\.(min|bundle)\.js$")


def has_own_loader(job: Job) -> bool:
    line = as_line(job.command)
    with suppress(OSError, ValueError, LookupError, TypeError):
        if re.search(r"\b(npm|pnpm|yarn)\b", line):
            line += " " + json.loads((job.folder / "package.json").read_bytes())["scripts"]["test"]
    return _OWN_LOADER.search(line) is not None


def with_preload(collector: Collector, script: str) -> dict[str, str]:
    """The variables under which every Node process first runs this script."""
    preload = collector.folder / "preload.cjs"
    preload.write_text(script, encoding="utf-8")
    option = f"--require {json.dumps(str(preload), ensure_ascii=False)}"
    return {"NODE_OPTIONS": f"{collector.variable('NODE_OPTIONS')} {option}".strip()}


class NodeLines(Collector):
    suffixes = ("js", "mjs", "cjs")

    def prepare(self) -> dict[str, str]:
        if self.variable("NODE_V8_COVERAGE") or has_own_loader(self.job):
            return {}
        return {"NODE_V8_COVERAGE": str(self.folder / "v8"), **with_preload(self, _PRELOAD)}

    def read(self) -> dict[str, Lines]:
        reports = list(self.folder.glob("v8/coverage-*.json"))
        began = {path.name.split("-")[1] for path in self.folder.glob("began-*")}
        is_whole = began <= {path.name.split("-")[1] for path in reports}
        scripts: dict[str, list[Any]] = {}
        paths: dict[str, str | None] = {}
        for report in reports:
            for script in json.loads(self.job.read(report) or b"")["result"]:
                url = script["url"]
                if "/node_modules/" in url or not url.startswith(("file:", "/")):
                    is_whole = is_whole and not _OTHER_CODE.search(url)
                elif path := paths[url] if url in paths else paths.setdefault(url, self.job.relative(url)):
                    scripts.setdefault(path, []).extend([script["functions"]] if path in self.sources else [])
        is_whole = is_whole and not any(_BUILT.search(path.rpartition("/")[0] + "/") for path in scripts)
        found = {}
        for path, content in self.sources.items() if scripts else ():
            file = _Script(path, content)
            runs = [file.ran(functions) for functions in scripts.get(path, ())]
            if None not in runs:
                found[path] = measured((n for run in runs for n in run or ()), file.code, is_whole=is_whole)
        return found


class _Script:
    def __init__(self, path: str, content: bytes) -> None:
        # V8 counts in UTF-16 units.
        self.text = re.sub("[\U00010000-\U0010ffff]", "__", content.decode("utf-8-sig", "replace"))
        self.has_bom = content.startswith(b"\xef\xbb\xbf")
        one_liners = {f.body[0] for f in outline(path, content).functions if len(f.body) == 1}
        self.code = dict(self._offsets(one_liners))
        """For each line of code, the offset of the character that speaks for it."""

    def _offsets(self, one_liners: set[int]) -> Iterator[tuple[int, int]]:
        offset = 0
        for number, line in enumerate(MaskedText(self.text, "javascript").lines, 1):
            # In `const f = () => 1`, what matters is whether the function's body ran.
            body = re.search(r"=>|\)\s*\{", line) if number in one_liners else None
            word = (body and WORD.search(line, body.end())) or WORD.search(line)
            if word and not line.startswith("#!"):
                yield number, offset + word.start()
            offset += len(line) + 1

    def ran(self, functions: list[Any]) -> set[int] | None:
        """None if what ran was not this text, but a transformed one."""
        ranges = [(r["startOffset"], r["endOffset"], r["count"]) for f in functions for r in f["ranges"]]
        # Some of Node's loaders keep a BOM, and others drop it.
        shift = ranges[0][1] - len(self.text) if ranges else -1
        if shift not in (0, self.has_bom) or ranges[0][0]:
            return None
        states = bytearray(len(self.text) + shift)
        for start, end, count in sorted(ranges, key=lambda each: (each[0], -each[1])):
            states[start:end] = (b"\1" if count else b"\0") * (end - start)
        return {line for line, offset in self.code.items() if states[offset + shift]}
