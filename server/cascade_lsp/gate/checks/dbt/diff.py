"""Compares the tables of a change with the base's, in the database."""

import hashlib
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field, replace
from uuid import uuid4

from cascade_lsp.gate.checks.dbt import values, warehouse
from cascade_lsp.gate.checks.dbt.base import Base
from cascade_lsp.gate.checks.dbt.documents import Table, items
from cascade_lsp.gate.checks.dbt.manifest import Graph, name_of
from cascade_lsp.gate.checks.dbt.warehouse import Relation
from cascade_lsp.gate.data_diff import ColumnDiff, ModelDiff

_OF_A_SNAPSHOT = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from")
Rebuild = Callable[[set[str], str], Awaitable[dict[str, tuple[Relation, Relation]]]]
"""Builds the untouched code of these models again. Gives each table, and a place to keep it under a tag."""


@dataclass
class Comparison:
    base: Base
    graph: Graph
    before: dict[str, Relation]
    after: dict[str, Relation]
    answers: dict[str, Table] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)

    def step(self, key: str) -> Table:
        """A table that is on one side only is just counted."""
        digests = self.base.project.job.check.compare
        if key not in self.before or key not in self.after:
            counting = warehouse.stamp(self.after.get(key) or self.before[key])
            return counting | {"digest_below": digests * 2**62}
        sides = (self.before[key], self.after[key])
        return warehouse.compare(*sides, self._key(key), self._ignored(key), digests=digests)

    async def confirm(self, rebuild: Rebuild) -> None:
        """A difference may come from the clock, from chance, or from sources that have moved on since the
        base was built. So what differs is built again from the untouched code, and if need be a third time.
        """
        project, unsteady = self.base.project, self.base.state.unsteady
        # The sources of a local database are a copy, so a model that was steady once still is.
        known = unsteady.keys() if project.to.target.is_local else set()
        doubted = {
            key for key in self.before.keys() & self.after.keys() - known if _differs(self.answers[key])
        }
        redo = set[str]()
        for tag in ("second", "third"):
            if not doubted:
                break
            built = await rebuild(doubted, tag)
            self.problems |= dict.fromkeys(doubted - built.keys(), "its untouched code did not build again")
            doubted &= built.keys()
            steps = {("keep", key): warehouse.copy(*built[key]) for key in doubted}
            for key in doubted:
                sides = (self.before[key], built[key][1])
                steps["compare", key] = warehouse.compare(
                    *sides, self._key(key), self._ignored(key), finds_unsteady=tag == "third"
                )
            answers = await warehouse.ask(project, steps)
            for key in sorted(doubted):
                answer = answers["compare", key]
                if "added" in answer and not _differs(answer):
                    unsteady.setdefault(key, [])
                    doubted.remove(key)
                elif tag == "second":
                    self.before[key] = built[key][1]
                    redo.add(key)
                elif "unsteady" in answer and len(answer["unsteady"]) < len(answer["names"]):
                    unsteady[key] = [*unsteady.get(key, ()), *answer["unsteady"]]
                else:
                    self.problems[key] = answer.get(
                        "error", "two builds of the untouched code give other rows"
                    )
        self.answers |= await warehouse.ask(
            project, {key: self.step(key) for key in redo - self.problems.keys()}
        )
        self.base.save()

    def diffs(self) -> tuple[ModelDiff, ...]:
        return tuple(self._without_values(key, self._diff(key)) for key in self._compared())

    def uncompared(self) -> tuple[str, ...]:
        keys = sorted((self.answers.keys() | self.problems.keys()) - set(self._compared()))
        reasons = (
            self.problems.get(key) or self.answers[key].get("error", "it has no table") for key in keys
        )
        return tuple(f"{name_of(key)} ({reason})" for key, reason in zip(keys, reasons, strict=True))

    def fingerprint(self) -> str:
        """Of the models that differ. So attempts agree if they leave the same rows, whatever they edited."""
        same = {key for key in self._compared() if self._diff(key).is_same}
        parts = [
            (key, answer.get("digest") or uuid4(), sorted(map(str.lower, answer.get("types", [{}])[-1])))
            for key, answer in sorted(self.answers.items())
            if key not in same
        ]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def _compared(self) -> list[str]:
        return sorted(
            key for key, answer in self.answers.items() if "counts" in answer and key not in self.problems
        )

    def _diff(self, key: str) -> ModelDiff:
        answer, node = self.answers[key], self.graph.nodes.get(key) or self.base.graph.nodes[key]
        name, path, counts = name_of(key), self.graph.file(node), answer["counts"]
        if key not in self.before:
            columns = tuple(
                ColumnDiff(column, None, kind.lower()) for column, kind in answer["types"][0].items()
            )
            return ModelDiff(name, None, counts[0], added=counts[0], columns=columns, path=path)
        if key not in self.after:
            return ModelDiff(name, counts[0], None, removed=counts[0], path=path)
        old, new = (
            {column.lower(): kind.lower() for column, kind in side.items()} for side in answer["types"]
        )
        changed = dict(zip(answer["names"], answer.get("by_column", ()), strict=False))
        every = (ColumnDiff(c, old.get(c), new.get(c), changed.get(c, 0)) for c in old | new)
        return ModelDiff(
            name,
            counts[0],
            counts[1],
            answer["added"],
            answer["removed"],
            answer.get("changed", 0),
            tuple(column for column in every if column.changed or column.before != column.after),
            tuple(self._key(key)) if "changed" in answer else (),
            tuple(column for column in self._ignored(key) if column in new),
            path,
        )

    def _without_values(self, key: str, diff: ModelDiff) -> ModelDiff:
        shows_rows = self.base.project.shows_rows
        old, new = (values.names(graph, key, shows_rows) for graph in (self.base.graph, self.graph))
        columns = (replace(c, name=(old if c.before else new)(c.name)) for c in diff.columns)
        return replace(diff, columns=tuple(columns), ignored=tuple(map(old, diff.ignored)))

    def _ignored(self, key: str) -> Collection[str]:
        return [
            *(_OF_A_SNAPSHOT if key.startswith("snapshot.") else ()),
            *self.base.state.unsteady.get(key, ()),
        ]

    def _key(self, key: str) -> list[str]:
        """As the untouched project declares it. The database tells whether it really is one."""
        graph = self.base.graph
        node = graph.nodes[key]
        given = node["config"].get("unique_key")
        tests = (test for test in graph.nodes.values() if test.get("attached_node") == key)
        unique = [
            test["column_name"]
            for test in tests
            if test["test_metadata"]["name"] == "unique" and test.get("column_name")
        ]
        # dbt infers `primary_key` from constraints and tests, but there it joins unrelated unique columns.
        inferred = items(node.get("primary_key"))
        single = [name for name in node["columns"] if name in unique and name in inferred]
        names = (
            [given]
            if isinstance(given, str)
            else items(given) or (single[:1] if len(single) == len(inferred) else inferred) or unique[:1]
        )
        return [str(name).strip('"`').lower() for name in names]


def _differs(answer: Table) -> bool:
    return any(answer.get(count) for count in ("added", "removed", "changed"))
