$(T)/unit/trace_reader: tests/unit/trace_events.h tests/unit/trace_lines.h
