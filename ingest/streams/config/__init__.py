"""The streams file. `loader` turns it into a `policy` for each stream, each `destination`, and `alerts`.

`sources` registers the brokers that a stream can read, `checks` compares a stream's keys with each other, and
`problems` explains whatever is wrong.
"""
