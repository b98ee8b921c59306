$(T)/unit/trace_reader: tests/unit/trace_events.h tests/unit/trace_lines.h
$(T)/unit/converted_trace: $(addprefix tests/unit/,foreign_events.h trace_events.h trace_lines.h)
