"""A project as dbt's manifest describes it: what depends on what, and what each test is called."""

import hashlib
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from cascade_lsp.gate.checks.dbt.documents import Table, entries, table

RELATIONS = ("model", "seed", "snapshot")
TESTS = ("test", "unit_test")
_STRICT: Table = {"severity": "error", "fail_calc": "count(*)", "warn_if": "!= 0", "error_if": "!= 0"}
_STRICT |= {"where": None, "limit": None, "sql_header": None}
_FETCHES = re.compile(
    r"\b(?:run_query|load_result|crosstab|get_dummies|unstack)\s*\(|\bpivot(?:_\w+)?\b", re.I
)
_CONTEXT = ("ref", "source", "config", "var", "env_var", "adapter", "exceptions", "load_result")


class Graph:
    def __init__(self, manifest: Table, folders: Mapping[str, str], project: Table) -> None:
        """`folders` has the project's own folder, and that of each package inside the workspace."""
        self.manifest, self._folders = manifest, folders
        self.package: str = manifest["metadata"]["project_name"]
        self.sources: dict[str, Table] = manifest["sources"]
        self.macros: dict[str, Table] = manifest["macros"]
        self.nodes: dict[str, Table] = {**manifest["nodes"], **(manifest.get("unit_tests") or {})}
        self.disabled: list[Table] = [node for same in table(manifest["disabled"]).values() for node in same]
        # A test whose model is gone stays among the nodes, turned off.
        off = [key for key, node in self.nodes.items() if node["config"].get("enabled") is False]
        self.disabled += map(self.nodes.pop, off)
        self._variables = table(project.get("vars")) | table(table(project.get("vars")).get(self.package))

    def file(self, node: Table) -> str | None:
        """Relative to the workspace. None for a node of an installed package."""
        return self._path(node["package_name"], node["original_file_path"])

    def declaration(self, node: Table) -> str | None:
        """The YAML file that describes it."""
        package, _, path = (node.get("patch_path") or "").partition("://")
        return self._path(package, path)

    def parents(self, node: Table) -> list[Table]:
        known = (self.nodes.get(key) or self.sources.get(key) for key in _needs(node, "nodes"))
        return [parent for parent in known if parent]

    def in_file(self, path: str) -> set[str]:
        """The nodes and sources that a file defines or describes, and those that use its macros."""
        users = (self.users(key) for key in self.macros_in(path))
        return self._by_file.get(path, set()).union(*users)

    def macros_in(self, path: str) -> list[str]:
        return self._macros_by_file.get(path, [])

    def users(self, macro: str) -> set[str]:
        return _reach([macro], self._callers) & self.nodes.keys()

    def called_by(self, keys: Iterable[str]) -> set[str]:
        """The macros that these nodes or macros are or call, at any depth."""
        return _reach(keys, self._calls) & self.macros.keys()

    def in_hooks(self, nodes: Iterable[Table]) -> set[str]:
        """The macros that their hooks call, at any depth. dbt keeps no record of those."""
        text = " ".join(hook for node in nodes for hook in hooks(node))
        names = set(re.findall(r"(\w+)\s*\(", text))
        return self.called_by(key for name in names for key in self._macros_by_name.get(name, ()))

    def materializing(self, node: Table) -> set[str]:
        """The macros by which a node is built."""
        adapters = ("default", self.manifest["metadata"].get("adapter_type"))
        names = (f"materialization_{materialized(node)}_{adapter}" for adapter in adapters)
        keys = (key for name in names for key in self._macros_by_name.get(name, ()))
        return self.called_by(filter(self._is_not_dbts, keys))

    def code_of(self, macros: Iterable[str]) -> list[str]:
        """Of those that come with neither dbt nor its adapter."""
        return [self.macros[key]["macro_sql"] for key in sorted(macros) if self._is_not_dbts(key)]

    def inlined(self, key: str) -> set[str]:
        """The ephemeral models whose SQL is part of this node's."""
        return self.upstream([key], through=self._ephemeral.__contains__) - {key}

    def downstream(self, nodes: Iterable[str]) -> set[str]:
        return _reach(nodes, self._children)

    def upstream(self, nodes: Iterable[str], through: Callable[[str], bool] = lambda key: True) -> set[str]:
        return _reach(nodes, self._parents, through)

    @cached_property
    def stand_ins(self) -> dict[str, str]:
        """By source: the seed or model that builds its table. dbt has no edge for that."""
        built = {place(node): key for key, node in self.nodes.items() if is_stored(node)}
        return {key: built[place(source)] for key, source in self.sources.items() if place(source) in built}

    @cached_property
    def from_data(self) -> set[str]:
        """The nodes whose compiled SQL or column names may hold values.

        They pivot, or query while they compile as `get_column_values` does, or follow one that does.
        """
        macros = (key for key in self.macros if any(map(_FETCHES.search, self.code_of([key]))))
        themselves = {key for key, node in self.nodes.items() if _FETCHES.search(node.get("raw_code", ""))}
        return self.downstream(themselves.union(*map(self.users, macros)))

    def selector(self, key: str) -> str:
        """By name, as dbt splits a path at its spaces. `?` matches any character."""
        if key in self.sources:
            return "source:" + re.sub(r"[^\w.-]", "?", key.removeprefix("source."))
        return re.sub(r"[^\w.-]", "?", ".".join(self.nodes[key]["fqn"]))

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
        macros = self.macros.values()
        theirs = {macro["name"].split("__")[-1] for macro in macros if macro["package_name"] != self.package}
        theirs.update(_CONTEXT)
        ours = {
            macro["name"]: macro["macro_sql"].split()
            for macro in macros
            if macro["package_name"] == self.package
            and (macro["name"].split("__")[-1] in theirs or macro["name"].startswith("materialization_"))
        }
        digest = hashlib.sha256(json.dumps(ours, sort_keys=True).encode()).hexdigest()[:8]
        return f"{', '.join(sorted(ours))} at {digest}" if ours else "none"

    def _is_not_dbts(self, macro: str) -> bool:
        adapter = self.manifest["metadata"].get("adapter_type")
        # Two adapters are built on others, and bring their macros.
        return macro.split(".")[1] not in ("dbt", f"dbt_{adapter}", "dbt_postgres", "dbt_spark")

    def _path(self, package: str, path: str) -> str | None:
        folder = self._folders.get(package)
        return folder and posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))

    @cached_property
    def _calls(self) -> Mapping[str, list[str]]:
        return {key: _needs(node, "macros") for key, node in (self.nodes | self.macros).items()}

    @cached_property
    def _callers(self) -> Mapping[str, list[str]]:
        return _reversed(self._calls)

    @cached_property
    def _parents(self) -> Mapping[str, list[str]]:
        parents = {key: _needs(node, "nodes") for key, node in self.nodes.items()}
        return parents | {source: [key] for source, key in self.stand_ins.items()}

    @cached_property
    def _children(self) -> Mapping[str, list[str]]:
        return _reversed(self._parents)

    @cached_property
    def _ephemeral(self) -> set[str]:
        return {key for key, node in self.nodes.items() if materialized(node) == "ephemeral"}

    @cached_property
    def _macros_by_name(self) -> Mapping[str, list[str]]:
        return _reversed({key: [macro["name"]] for key, macro in self.macros.items()})

    @cached_property
    def _macros_by_file(self) -> Mapping[str, list[str]]:
        return _reversed({key: [self.file(macro) or ""] for key, macro in self.macros.items()})

    @cached_property
    def _by_file(self) -> Mapping[str | None, set[str]]:
        nodes = defaultdict(set)
        for key, node in (self.nodes | self.sources).items():
            if node["resource_type"] != "operation":  # hooks stand in dbt_project.yml, which touches all
                nodes[self.file(node)].add(key)
                nodes[self.declaration(node)].add(key)
        return dict(nodes)


def materialized(node: Table) -> str:
    return str(node["config"].get("materialized"))


def is_stored(node: Table) -> bool:
    return node["resource_type"] in RELATIONS and materialized(node) != "ephemeral"


def hooks(node: Table) -> list[str]:
    if node["resource_type"] == "operation":
        return [node["raw_code"]]
    config = node["config"]
    listed = [str(hook.get("sql")) for key in ("pre-hook", "post-hook") for hook in entries(config, key)]
    return [*listed, *filter(None, [config.get("sql_header")])]


def name_of(key: str) -> str:
    """With its version, if it has one."""
    return key.split(".", 2)[2]


def place(node: Table) -> tuple[str, ...]:
    parts = (node["database"], node["schema"], node.get("alias") or node.get("identifier"))
    return tuple(str(part).lower() for part in parts)


def _reversed(edges: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    back = defaultdict(list)
    for start, ends in edges.items():
        for end in ends:
            back[end].append(start)
    return dict(back)


def _needs(node: Table, what: str) -> list[str]:
    return list(table(node.get("depends_on")).get(what) or ())


def _reach(
    start: Iterable[str], edges: Mapping[str, Iterable[str]], through: Callable[[str], bool] = bool
) -> set[str]:
    reached = set(start)
    waiting = list(reached)
    while waiting:
        new = set(filter(through, edges.get(waiting.pop(), ()))) - reached
        reached |= new
        waiting += new
    return reached
