{# The `compare` step of steps.sql. `sides` has each table with its shared columns as c0, c1 and so on. #}
{% set names = [] %}{% set inexact = [] %}{% set picks = [[], []] %}
{% for old in types[0] %}{% for new in types[1] if new | lower == old | lower and old | lower not in step.ignored %}
  {% set type = types[0][old] | lower if types[0][old] == types[1][new] else '' %}
  {% set is_float = modules.re.fullmatch('double.*|float8|float64', type) %}
  {% if is_float %}{% do inexact.append(names | length) %}{% endif %}
  {% for name in (old, new) %}
    {% set value = adapter.quote(name) %}
    {% if not is_float and not modules.re.match('u?(big|small|tiny|huge)?int(eger|\\d*$)|num|decimal|(var)?char|text|string|bool|date|time|uuid', type) %}
      {% set value = 'cast(' ~ value ~ ' as ' ~ dbt.type_string() ~ ')' %}
    {% endif %}
    {% do picks[loop.index0].append(value ~ ' as c' ~ names | length) %}
  {% endfor %}
  {% do names.append(old | lower) %}
{% endfor %}{% endfor %}
{% set sides = [] %}
{% for table in tables %}{% do sides.append('(select ' ~ (picks[loop.index0] + ['1 as n']) | join(', ') ~ ' from ' ~ table ~ ')') %}{% endfor %}
{% set every = range(names | length) | list %}
{% set key = [] %}{% for name in step.key if name in names %}{% do key.append(names.index(name)) %}{% endfor %}
{% set has_key = key and key | length == step.key | length %}

{% set query %}select {% for side in sides %}(select count(*) from {{ side }} as t) as n{{ loop.index }}{{ ',' if loop.first }}{% endfor %}{% endset %}
{% do answer.update(names=names, counts=run_query(query).rows[0] | map('int') | list) %}

{% if has_key %}
  {% set differs = [] %}
  {% for i in every %}
    {% set near = ' or abs(a.c# - b.c#) <= 1e-11 * abs(a.c#)' if i in inexact else '' %}
    {% do differs.append(('case when a.c# = b.c# or (a.c# is null and b.c# is null)' ~ near ~ ' then 0 else 1 end') | replace('#', i)) %}
  {% endfor %}
  {% set query %}select count(a) as n_a, count(b) as n_b, count(a + b) as n_both, count(no_key) as n_no_key,
    count(case when a + b > 0 and {% for i in every %}d{{ i }} + {% endfor %} 0 > 0 then 1 end) as n_changed
    {% for i in every %}, count(case when a + b > 0 and d{{ i }} > 0 then 1 end) as n{{ i }}{% endfor %}
    from (select a.n as a, b.n as b,
      case when {% for i in key %}coalesce(a.c{{ i }}, b.c{{ i }}) is null or {% endfor %} 1 = 0 then 1 end as no_key
      {% for i in every %}, {{ differs[i] }} as d{{ i }}{% endfor %}
      from {{ sides[0] }} as a full outer join {{ sides[1] }} as b
      on {% for i in key %}a.c{{ i }} = b.c{{ i }}{{ ' and ' if not loop.last }}{% endfor %}) as pairs
  {% endset %}
  {% set n = run_query(query).rows[0] | map('int') | list %}
  {# A key that repeats or is null on either side pairs the wrong rows. #}
  {% if n[:2] == answer.counts and not n[3] %}
    {% do answer.update(removed=n[0] - n[2], added=n[1] - n[2], changed=n[4], by_column=n[5:]) %}
  {% endif %}
{% endif %}

{# Whole rows, as two bags. To find unsteady columns: then each column alone, and then the rest less one. #}
{% set unsteady = [] %}{% set state = namespace(differs=answer.get('removed', 1) or answer.added or answer.changed) %}
{% set trials = [] if 'changed' in answer else [('all', none)] %}
{% if step.finds_unsteady and answer.counts[0] == answer.counts[1] %}
  {% for i in every %}{% do trials.append(('alone', i)) %}{% endfor %}{% do trials.append(('rest', none)) %}
  {% for i in every %}{% do trials.append(('without', i)) %}{% endfor %}
{% endif %}
{% for trial, column in trials %}{% if state.differs %}
  {% set chosen = [column] if trial == 'alone' else every | reject('in', unsteady + [column]) | list %}
  {% set query %}select coalesce(sum(case when n > 0 then n end), 0) as gone, coalesce(sum(case when n < 0 then -n end), 0) as came
    from (select sum(n) as n from (
      {% for side in sides %}select {{ 'n' if loop.first else '-n' }} as n
        {# This keeps 37 of a float's 53 bits, as a sum's last digits depend on the order of its terms. #}
        {% for i in chosen %}, {{ ('c# * 65537 - (c# * 65537 - c#)' if i in inexact else 'c#') | replace('#', i) }} as c{{ i }}{% endfor %}
        from {{ side }} as t {{ 'union all' if loop.first }}
      {% endfor %}) as each_row
    {% for i in chosen %}{{ 'group by' if loop.first else ',' }} c{{ i }} {% endfor %}) as sums
  {% endset %}
  {% set n = run_query(query).rows[0] | map('int') | list %}
  {% if trial == 'all' %}{% do answer.update(removed=n[0], added=n[1]) %}{% endif %}
  {% if (trial == 'alone' and n | sum) or (trial == 'without' and not n | sum) %}{% do unsteady.append(column) %}{% endif %}
  {% if trial != 'alone' %}{% set state.differs = n | sum %}{% endif %}
{% endif %}{% endfor %}
{% if step.finds_unsteady and not state.differs %}
  {% do answer.update(unsteady=[]) %}{% for i in unsteady %}{% do answer.unsteady.append(names[i]) %}{% endfor %}
{% endif %}
