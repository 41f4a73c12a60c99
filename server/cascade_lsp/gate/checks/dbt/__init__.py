"""The `dbt` and `contract` kinds."""
