"""The ways in. Each hands its events to `inbox.accept`.

`http`, `files` and `direct` are given their events. A broker is read by a consumer: its folder implements
`streams.config.sources.Source`, one line there registers it, and `consumers` runs it.
"""
