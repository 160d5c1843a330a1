"""Nothing waits in silence.

`conditions` says what is wrong now, and `watching` keeps an alert open for each; `roll_call` does so for processes.
`refusals`, `stale_runs` and `incidents` hold the conditions that need more than one query.
`notifying` queues what has opened, closed or shown `growth`, but not what `strangers` cause.
`wording` makes a message, and `channels` carry it.
The `lookout` is the thread that does the slow parts, and takes over from a dead clock.
`database_outage` pages while none of that can be written down.
"""
