"""Brings the slices and counters of a trace into forms that compare well."""
from collections import defaultdict


def pick(calls, *keys):
    return [(call.name, *(call.args.get(key) for key in keys)) for call in calls]


def live_bytes(trace):
    """The values of each memory track, in order of time."""
    values = defaultdict(list)
    for name, value in trace.rows(
        "select t.name, cast(c.value as int) from counter c join track t on t.id = c.track_id"
        " where t.name glob '*live bytes' order by c.ts"
    ):
        values[name].append(value)
    return values
