"""Finds the streams that have rows of some kind, at one look-up for each of them and none for the others."""


def streams(table: str, index_order: str, where: str = "true") -> str:
    """A query for their names. An index must cover `where`, and order by `stream` and then by `index_order`."""
    first = f"SELECT stream FROM {table} WHERE {where} AND stream > {{}} ORDER BY stream, {index_order} LIMIT 1"
    return f"""
        WITH RECURSIVE found (name) AS (
            ({first.format("''")}) UNION ALL SELECT ({first.format("found.name")}) FROM found WHERE name IS NOT NULL
        )
        SELECT name FROM found WHERE name IS NOT NULL
    """


def any_in_streams(table: str, where: str = "true", index_order: str = "aggregate_id") -> str:
    """A condition on the parameter `streams`. Most have no such row, and a statement then ends with this one look."""
    rows = f"SELECT true FROM {table} WHERE stream = ANY (%(streams)b::text[]) AND {where}"
    return f"({rows} ORDER BY stream, {index_order} LIMIT 1)"
