"""A project as dbt's manifest describes it: what a changed file touches, and what each test is called."""

import hashlib
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from cascade_lsp.gate.checks.dbt.documents import Table, table

RELATIONS = ("model", "seed", "snapshot")
TESTS = ("test", "unit_test")
_STRICT: Table = {"severity": "error", "fail_calc": "count(*)", "warn_if": "!= 0", "error_if": "!= 0"}
_STRICT |= {"where": None, "limit": None, "sql_header": None}
_CONTEXT = ("ref", "source", "config", "var", "env_var", "adapter", "exceptions", "load_result")


class Graph:
    def __init__(self, manifest: Table, folder: str, project: Table) -> None:
        self._manifest, self._folder = manifest, folder
        self.package: str = manifest["metadata"]["project_name"]
        self.nodes: dict[str, Table] = {**manifest["nodes"], **(manifest.get("unit_tests") or {})}
        self.disabled: list[Table] = [node for same in table(manifest["disabled"]).values() for node in same]
        self._variables = table(project.get("vars")) | table(table(project.get("vars")).get(self.package))

    def file(self, node: Table) -> str | None:
        """Relative to the workspace. None for a node of an installed package."""
        return self._path(node["original_file_path"]) if node["package_name"] == self.package else None

    def declaration(self, node: Table) -> str | None:
        """The YAML file that describes it."""
        package, _, path = (node.get("patch_path") or "").partition("://")
        return self._path(path) if package == self.package else None

    def parents(self, node: Table) -> list[Table]:
        known = (self.nodes.get(key) or self._manifest["sources"].get(key) for key in _needs(node, "nodes"))
        return [parent for parent in known if parent]

    def touched(self, changed: Collection[str] | None) -> set[str] | None:
        """The nodes that these files define or shape. None: there is no telling, so everything."""
        if changed is None or self._reads_itself_as_a_source:
            return None
        nodes: set[str] = set()
        for path in (path for path in changed if not path.endswith(".md")):
            found = [self._by_file[path]] if path in self._by_file else []
            found += [self._users(key) for key, macro in self._own_macros.items() if self.file(macro) == path]
            if not found or not all(found):  # dbt calls some macros with no record of it
                return None
            nodes.update(*found)
        return nodes or None

    def downstream(self, nodes: Iterable[str]) -> set[str]:
        return _reach(nodes, self._manifest["child_map"])

    def selectors(self, nodes: Iterable[str]) -> list[str] | None:
        """By name, as dbt splits a path at its spaces."""
        names = {
            self.nodes[key]["name"] if key in self.nodes else "source:" + key.removeprefix("source.")
            for key in nodes
        }
        fits = sum(map(len, names)) < 6000 and all(re.fullmatch(r"[\w.:-]+", name) for name in names)
        return sorted(names) if fits else None

    def test_id(self, node: Table) -> str:
        """A model is a test that it builds. A test's settings are part of its name: weakened, it is gone."""
        file = self.file(node) or f"package {node['package_name']}"
        is_alone = self.file(node) and not file.endswith((".yml", ".yaml"))
        name = file if is_alone and node["resource_type"] != "snapshot" else f"{file}::{node['name']}"
        if node["resource_type"] not in TESTS:
            return name
        if node["resource_type"] == "unit_test" and node.get("version"):
            name += f".v{node['version']}"
        config = node["config"] | {"severity": str(node["config"].get("severity", "error")).lower()}
        settings = {key: config[key] for key in _STRICT if config.get(key, _STRICT[key]) != _STRICT[key]}
        code = f"{node.get('raw_code')} {table(node.get('test_metadata')).get('kwargs')}"
        for variable in sorted(set(re.findall(r"\bvar\(\W+(\w+)", code)) & self._variables.keys()):
            settings[variable] = self._variables[variable]
        said = ", ".join(f"{key}: {value}" for key, value in settings.items())
        return f"{name} ({said})" if said else name

    def overrides(self) -> str:
        """Names the project's macros that stand in for those that dbt builds and tests with."""
        macros = self._manifest["macros"].values()
        theirs = {macro["name"].split("__")[-1] for macro in macros if macro["package_name"] != self.package}
        ours = {
            macro["name"]: macro["macro_sql"].split()
            for macro in self._own_macros.values()
            if macro["name"].split("__")[-1] in {*theirs, *_CONTEXT}
            or macro["name"].startswith("materialization_")
        }
        digest = hashlib.sha256(json.dumps(ours, sort_keys=True).encode()).hexdigest()[:8]
        return f"{', '.join(sorted(ours))} at {digest}" if ours else "none"

    def _path(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, path.replace("\\", "/")))

    def _users(self, macro: str) -> set[str]:
        return _reach([macro], self._callers) & self.nodes.keys()

    @cached_property
    def _callers(self) -> Mapping[str, set[str]]:
        callers = defaultdict(set)
        for key, node in (self.nodes | self._manifest["macros"]).items():
            for macro in _needs(node, "macros"):
                callers[macro].add(key)
        return callers

    @cached_property
    def _own_macros(self) -> dict[str, Table]:
        return {key: macro for key, macro in self._manifest["macros"].items() if self.file(macro)}

    @cached_property
    def _by_file(self) -> Mapping[str | None, set[str]]:
        nodes = defaultdict(set)
        for key, node in (self.nodes | self._manifest["sources"]).items():
            if node["resource_type"] != "operation":  # hooks stand in dbt_project.yml, which touches all
                nodes[self.file(node)].add(key)
                nodes[self.declaration(node)].add(key)
        return dict(nodes)

    @cached_property
    def _reads_itself_as_a_source(self) -> bool:
        """As when a seed stands in for a source: the graph has no edge for that."""
        built = {node.get("relation_name") for node in self.nodes.values()} - {None}
        return any(source.get("relation_name") in built for source in self._manifest["sources"].values())


def _needs(node: Table, what: str) -> list[str]:
    return list(table(node.get("depends_on")).get(what) or ())


def _reach(start: Iterable[str], edges: Mapping[str, Iterable[str]]) -> set[str]:
    reached, waiting = set(start), list(start)
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - reached
        reached |= new
        waiting += new
    return reached
