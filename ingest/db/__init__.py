"""Using PostgreSQL safely: plain SQL, connections, outages and its clock."""
