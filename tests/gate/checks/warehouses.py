"""A dbt project whose sources are real tables, on PostgreSQL or on DuckDB."""

import re
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import yaml

from tests import postgres
from tests.gate.checks.shop import execute
from tests.projects import write

DATA = """
create schema raw;
create table raw.people as select n as id, 'person ' || n as name from generate_series(1, 100) as t(n);
create table raw.sales as select n as id, 1 + n % 62 as person_id, cast(n as float8) / 10 as price,
    case when n % 50 = 0 then 'PAID' else 'paid' end as status from generate_series(1, 200) as t(n);
create schema dbt_me;
create table dbt_me.customers as select 1 as id;
create view dbt_me.dashboard as select * from dbt_me.customers;
"""
ROUTINES = """
create procedure raw.wipe() language sql as 'delete from raw.people';
create function raw.book(n int) returns int language plpgsql
    as 'begin raise debug ''--''; UPDATE raw.sales AS s SET price = 0 WHERE id = n; return n; end';
create function raw.number_of(n int) returns int stable language sql as 'select raw.book(n)';
create function raw.forget(n int) returns int language sql
    begin atomic delete from raw.sales where id = n returning id; end;
create function raw.notebook(n int) returns int language sql begin atomic select n; end;
create function raw.doubled(n int) returns int language plpgsql as '
    -- nothing to drop
    /* Create nothing. */
    begin raise debug ''no call''; return 2 * raw.notebook(n) + log(1); end';
create function raw.log() returns trigger language plpgsql as 'begin delete from raw.sales; return new; end';
"""
CUSTOMERS, SALES, PROPERTIES = "models/customers.sql", "models/sales.sql", "models/properties.yml"
FILES = {
    "dbt_project.yml": "name: store\nprofile: store\n",
    "models/sources.yml": "sources: [{name: raw, tables: [{name: people}, {name: sales}]}]\n",
    "models/people.sql": "select id as person_id, name from {{ source('raw', 'people') }}\n",
    SALES: "select id as sale_id, person_id, price, status from {{ source('raw', 'sales') }}\n",
    CUSTOMERS: """{{ config(materialized='table') }}
with spent as (select person_id, sum(price) as total from {{ ref('sales') }} group by person_id)
select people.person_id as customer_id, people.name, spent.total
from {{ ref('people') }} as people
left join spent on spent.person_id = people.person_id
""",
    PROPERTIES: """models:
  - name: customers
    columns:
      - name: customer_id
        data_tests: [unique, not_null]
  - name: sales
    columns:
      - name: sale_id
        data_tests: [unique]
""",
}
INNER_JOIN = ("left join", "join")


@dataclass(frozen=True)
class Store:
    root: Path
    port: int | None
    """None for DuckDB."""
    database: str

    def checks(self, *kinds, **options):
        where = {"network": True, "options": {"schema": "cascade", **options}}
        where = where if self.port else {"options": options}
        return [{"name": kind, "kind": kind, "timeout": 900, **where} for kind in kinds or ["dbt"]]

    def sql(self, sql):
        if self.port:
            return postgres.query(self.port, self.database, sql)
        return execute(self.root / "store.duckdb", sql)

    def outside_scratch(self):
        """Every definition and every row."""
        if not self.port:
            return (self.root / "store.duckdb").read_bytes()
        dump = postgres.client("pg_dump", self.port, self.database, "--exclude-schema=cascade_*_[012]*")
        return sorted(re.sub(r"(?m)^\\(un)?restrict .*", "", dump).split("\n\n"))


def store(root, port, files=()):
    name = f"db{uuid4().hex[:8]}"
    output = {"type": "duckdb", "path": "store.duckdb"}
    if port:
        postgres.query(port, "postgres", f"create database {name}")
        output = {"type": "postgres", "host": "127.0.0.1", "port": port, "dbname": name}
        output |= {"user": "tester", "password": ""}
    profile = {"store": {"target": "dev", "outputs": {"dev": {**output, "schema": "dbt_me"}}}}
    root.mkdir()
    own = {"profiles.yml": yaml.safe_dump(profile), ".gitignore": "*.duckdb\n"}
    made = Store(write(root, {**FILES, **own, **dict(files)}), port, name)
    made.sql(DATA + ROUTINES * bool(port))
    return made
