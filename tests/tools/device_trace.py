"""Reads devices, counters and kernel events from a trace, as Perfetto's tables have them."""
from collections import defaultdict

from tools.trace_processor import hexed, unhex


class Series(list):
    """Pairs of a time and a value, which holds until the next."""

    def at(self, time_ns):
        earlier = [value for ts, value in self if ts <= time_ns]
        return earlier[-1] if earlier else None

    def steps(self):
        return [pair for i, pair in enumerate(self) if not i or pair[1] != self[i - 1][1]]

    def values(self):
        return [value for _, value in self.steps()]

    def integral(self):
        return sum(value * (end - ts) / 1e9 for (ts, value), (end, _) in zip(self, self[1:]))


def _series(trace, track_type, name="t.name"):
    found = defaultdict(Series)
    for gpu, pid, key, ts, value in trace.rows(
        f"""
        select extract_arg(t.dimension_arg_set_id, 'gpu'), p.pid, {name}, c.ts, c.value
        from counter c join counter_track t on t.id = c.track_id
        left join process p on p.upid = extract_arg(t.dimension_arg_set_id, 'upid')
        where t.type = '{track_type}' order by c.ts, c.id"""
    ):
        found[gpu, pid, key].append((ts, value))
    return found


def counters(trace):
    """By GPU and name. The last row only closes a series, and engines before v56 make it 0."""
    found = defaultdict(dict)
    for (gpu, _, name), series in _series(trace, "gpu_counter").items():
        found[gpu][name] = Series(series[:-1])
    return dict(found)


def frequencies(trace):
    return {gpu: series for (gpu, _, _), series in _series(trace, "gpu_frequency").items()}


def memory(trace):
    """By GPU and pid, which is None for the whole device."""
    both = _series(trace, "gpu_memory") | _series(trace, "process_gpu_memory")
    return {(gpu, pid): series for (gpu, pid, _), series in both.items()}


def process_counters(trace):
    """By pid and the track's name."""
    found = _series(trace, "process_counter_track_event")
    return {(pid, name): series for (_, pid, name), series in found.items()}


def values(found):
    return {key: series.values() for key, series in found.items()}


def values_at(found, time_ns):
    return {key: series.at(time_ns) for key, series in found.items()}


def devices(trace):
    """The name, vendor, UUID and PCI address of each GPU."""
    columns = ", ".join(hexed(name) for name in ("name", "vendor", "uuid", "pci_bdf"))
    return {
        gpu: tuple(unhex(cell) or "" for cell in cells)
        for gpu, *cells in trace.rows(f"select gpu, {columns} from gpu")
    }


def counter_gaps(trace):
    return trace.slices("s.category = 'counter_gap'")


def errors(trace):
    return trace.rows(
        """select ts, extract_arg(arg_set_id, 'tag'), extract_arg(arg_set_id, 'message')
           from slice where name = 'ERROR' order by ts"""
    )


def kernel_events(trace, name):
    """The time, the thread and the fields of each."""
    fields = defaultdict(dict)
    for id, key, number, text in trace.rows(
        f"""select e.id, key, cast(int_value as text) || '.', {hexed('string_value')}
            from ftrace_event e join args using (arg_set_id) where name = '{name}'"""
    ):
        fields[id][key] = int(number[:-1]) if text is None else unhex(text)
    return [
        (ts, tid, fields[id])
        for id, ts, tid in trace.rows(
            f"""select e.id, ts, tid from ftrace_event e join thread using (utid)
                where e.name = '{name}' order by ts"""
        )
    ]


def flows(trace):
    return dict(trace.rows("select slice_out, slice_in from flow"))
