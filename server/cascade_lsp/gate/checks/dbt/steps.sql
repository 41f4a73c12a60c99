{# Does the steps that warehouse.py lists, and prints each answer. Rows stay in the database. #}
{% if execute %}
{% for step in fromjson(env_var('CASCADE_STEPS')) %}
{% set answer = {} %}

{% set tables = [] %}{% set types = [] %}
{% for place in step.get('tables', []) %}
  {% set relation = api.Relation.create(place[0] or target.database, place[1], place[2]) %}
  {% do tables.append(relation) %}{% do types.append({}) %}
  {% if step.do in ('columns', 'stamp', 'compare') %}
    {% set found = {} %}
    {% for c in adapter.get_columns_in_relation(relation) %}
      {# dbt makes up a length for text that has none. #}
      {% do found.update({c.name: c.dtype if c.is_string() and not c.char_size else c.data_type}) %}
    {% endfor %}
    {# Some adapters list a struct's fields in place of the struct. #}
    {% if '.' in found | join %}
      {% for name in run_query(get_empty_subquery_sql('select * from ' ~ relation)).column_names %}
        {% do types[-1].update({name: found.get(name, 'struct')}) %}
      {% endfor %}
    {% else %}{% do types[-1].update(found) %}{% endif %}
  {% endif %}
{% endfor %}
{% do answer.update(types=types) %}

{% if step.do in ('drop', 'copy') %}
  {% set old = adapter.get_relation(tables[0].database, tables[0].schema, tables[0].identifier) %}
  {% if step.do == 'copy' %}{% do adapter.create_schema(tables[0]) %}{% endif %}
  {% call statement(auto_begin=true) %}select 1{% endcall %}
  {% if old %}{% do adapter.drop_relation(old) %}{% endif %}
  {% if step.do == 'copy' %}
    {% call statement() %}create table {{ tables[0] }} as select * from {{ tables[1] }}{% endcall %}
  {% endif %}
  {% do adapter.commit() %}

{% elif step.do == 'drop_schemas' %}
  {% set database = step.database or target.database %}{% do answer.update(dropped=[]) %}
  {% set schemas = [] %}
  {% for row in list_schemas(database) %}{% do schemas.append(row if row is string else row[0]) %}{% endfor %}
  {% for schema in schemas if modules.re.fullmatch(step.pattern, schema | lower) %}
    {% do adapter.drop_schema(api.Relation.create(database, schema)) %}{% do answer.dropped.append(schema) %}
  {% endfor %}

{% elif step.do == 'rows' %}
  {% for setting in step.settings %}{% do run_query(setting) %}{% endfor %}
  {% set found = run_query(step.sql) %}{% do answer.update(rows=[found.column_names | list]) %}
  {% for row in found.rows[:step.most] %}
    {% do answer.rows.append([]) %}
    {% for value in row %}{% do answer.rows[-1].append(none if value is none else (value | string)[:200]) %}{% endfor %}
  {% endfor %}

{% elif step.do == 'spell' %}
  {% set casts = [] %}
  {% for name, type in step.declared.items() %}
    {% do casts.append('cast(null as ' ~ api.Column.translate_type(type) ~ ') as ' ~ adapter.quote(name)) %}
  {% endfor %}
  {% set query = 'select ' ~ casts | join(', ') %}
{% endif %}

{% if step.do == 'spell' or (step.do == 'columns' and types[0]) %}
  {% do answer.update(spelled={}) %}
  {% for c in adapter.get_column_schema_from_query(get_empty_subquery_sql(query if step.do == 'spell' else 'select * from ' ~ tables[0])) %}
    {% do answer.spelled.update({c.name | lower: c.dtype | string}) %}
  {% endfor %}
{% endif %}

{% if step.do == 'compare' and types[0] and types[1] %}COMPARE{% endif %}

{% if step.do == 'stamp' and types[0] %}
  {% do answer.update(counts=[run_query('select count(*) as n from ' ~ tables[0]).rows[0][0] | int]) %}
{% endif %}

{# Sums over the digits of each row's hash: the order of rows is lost, and their repeats are not. #}
{% if step.get('digest_below') and answer.get('counts') and answer.counts[-1] < step.digest_below %}
  {% set texts = ["''"] %}
  {% for name in types[-1] | sort if name | lower not in step.get('ignored', []) %}
    {% set text = 'cast(' ~ adapter.quote(name) ~ ' as ' ~ dbt.type_string() ~ ')' %}
    {% do texts.append('coalesce(' ~ dbt.concat(['length(' ~ text ~ ')', "':'", text]) ~ ", '-')") %}
  {% endfor %}
  {% set query %}select count(*) as n{% for i in range(1, 12, 2) %},
    sum(ascii(substring(h, {{ i }}, 1)) * 128 + ascii(substring(h, {{ i + 1 }}, 1))) as s{{ i }}{% endfor %}
    from (select {{ dbt.hash(dbt.concat(texts)) }} as h from {{ tables[-1] }}) as hashed
  {% endset %}
  {% do answer.update(digest=run_query(query).rows[0] | join(' ')) %}
{% endif %}

{{ print('cascade: ' ~ tojson(answer)) }}
{% endfor %}
{% endif %}
