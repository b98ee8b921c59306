"""Reads what the checks need from an uncompressed trace, on a machine that has no Perfetto."""
from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Iterator

# Field numbers, as in user/formats/perfetto/fields.h.
PACKET = 1
FTRACE_BUNDLE, SEQUENCE_ID, TRACK_EVENT, INTERNED_DATA, SEQUENCE_FLAGS = 1, 10, 11, 12, 13
TRACE_STATS, GPU_COUNTERS, GPU_STAGE = 35, 52, 53
STATE_CLEARED = 1
CATEGORY_IID, ANNOTATION, TYPE, NAME_IID, CATEGORY, NAME = 3, 4, 9, 10, 22, 23
SLICE_BEGIN, SLICE_END, INSTANT = 1, 2, 3
KEY_IID, INT, STRING, POINTER, KEY, STRING_IID = 1, 4, 6, 7, 10, 17
CATEGORIES, NAMES, KEYS, STRINGS = 1, 2, 3, 29
ENTRY_IID, ENTRY_TEXT = 1, 2
BUFFER_STATS, PACKETS_LOST = 1, 19
COUNTER_DESCRIPTOR, COUNTER_SPEC, SPEC_NAME = 1, 1, 2
FTRACE_EVENT = 2
COMPUTE_KERNELS, DEMANGLED_NAME = 1000, 3
WORK_ID, WORK_DURATION, WORK_KERNEL_IID = 1, 2, 19
GPU_CORRELATION, SUBMITTED_WORK = 3000, 1
COUNTERS_IN_FTRACE = {332: "clock", 340: "memory_used"}

VARINT, LENGTH_DELIMITED = 0, 2
FIXED_BYTES = {1: 8, 5: 4}


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    end = next(index for index in range(at, at + 10) if data[index] < 0x80) + 1
    return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(data[at:end])), end


class Message:
    def __init__(self, data: bytes) -> None:
        self.numbers: dict[int, int] = {}
        self.repeated: dict[int, list[int]] = defaultdict(list)
        self.contents: dict[int, list[bytes]] = defaultdict(list)
        at = 0
        while at < len(data):
            tag, at = read_varint(data, at)
            number, wire_type = divmod(tag, 8)
            if wire_type == VARINT:
                self.numbers[number], at = read_varint(data, at)
                self.repeated[number].append(self.numbers[number])
            elif wire_type == LENGTH_DELIMITED:
                size, at = read_varint(data, at)
                self.contents[number].append(data[at : at + size])
                at += size
            else:
                at += FIXED_BYTES[wire_type]
        if at > len(data):
            raise ValueError("a field runs past the end of its message")

    def each(self, *path: int) -> Iterator[Message]:
        """The messages that a path of field numbers leads to."""
        messages = [self]
        for number in path:
            messages = [Message(data) for outer in messages for data in outer.contents[number]]
        return iter(messages)

    def text(self, number: int) -> str:
        return b"".join(self.contents[number]).decode()


@dataclass
class Slice:
    category: str
    name: str
    args: dict[str, int | str]
    work_ids: set[int] = field(default_factory=set)  # Where its arrows lead.


@dataclass
class DeviceKernel:
    work_id: int
    duration_ns: int
    short_name: str
    full_name: str


@dataclass
class Sequence:
    """A thread has one of its own, so its slices nest."""

    texts: dict[tuple[int, int], str] = field(default_factory=dict)
    kernel_names: dict[int, tuple[str, str]] = field(default_factory=dict)
    open_slices: list[Slice] = field(default_factory=list)

    def intern(self, packet: Message) -> None:
        if packet.numbers.get(SEQUENCE_FLAGS, 0) & STATE_CLEARED:
            self.texts.clear()
        for table in (CATEGORIES, NAMES, KEYS, STRINGS):
            for entry in packet.each(INTERNED_DATA, table):
                self.texts[table, entry.numbers[ENTRY_IID]] = entry.text(ENTRY_TEXT)
        for entry in packet.each(INTERNED_DATA, COMPUTE_KERNELS):
            names = entry.text(ENTRY_TEXT), entry.text(DEMANGLED_NAME)
            self.kernel_names[entry.numbers[ENTRY_IID]] = names

    def text(self, message: Message, table: int, iid_field: int, inline_field: int) -> str:
        iid = message.numbers.get(iid_field)
        return message.text(inline_field) if iid is None else self.texts[table, iid]

    def args(self, event: Message) -> dict[str, int | str]:
        args: dict[str, int | str] = {}
        for annotation in event.each(ANNOTATION):
            key = self.text(annotation, KEYS, KEY_IID, KEY)
            number = annotation.numbers.get(INT, annotation.numbers.get(POINTER))
            if number is None:
                args[key] = self.text(annotation, STRINGS, STRING_IID, STRING)
            else:
                args[key] = number - (number >> 63 << 64)
        return args


class Recording:
    def __init__(self, trace: bytes) -> None:
        self.slices: list[Slice] = []
        self.device_kernels: list[DeviceKernel] = []
        self.counters: set[str] = set()
        self.lost_events = 0
        sequences: dict[int, Sequence] = defaultdict(Sequence)
        for packet in Message(trace).each(PACKET):
            sequence = sequences[packet.numbers.get(SEQUENCE_ID, 0)]
            sequence.intern(packet)
            for event in packet.each(TRACK_EVENT):
                self.add_event(sequence, event)
            for work in packet.each(GPU_STAGE):
                self.add_work(sequence, work)
            self.add_counters(packet)
            if buffers := list(packet.each(TRACE_STATS, BUFFER_STATS)):
                self.lost_events = sum(buffer.numbers[PACKETS_LOST] for buffer in buffers)

    def add_event(self, sequence: Sequence, event: Message) -> None:
        kind = event.numbers[TYPE]
        work_ids = {
            each
            for arrows in event.each(GPU_CORRELATION)
            for each in arrows.repeated[SUBMITTED_WORK]
        }
        if kind in (SLICE_BEGIN, INSTANT):
            category = sequence.text(event, CATEGORIES, CATEGORY_IID, CATEGORY)
            name = sequence.text(event, NAMES, NAME_IID, NAME)
            self.slices.append(Slice(category, name, sequence.args(event), work_ids))
        if kind == SLICE_BEGIN:
            sequence.open_slices.append(self.slices[-1])
        elif kind == SLICE_END:
            ended = sequence.open_slices.pop()
            ended.args.update(sequence.args(event))
            ended.work_ids |= work_ids

    def add_work(self, sequence: Sequence, work: Message) -> None:
        if WORK_KERNEL_IID in work.numbers:
            names = sequence.kernel_names[work.numbers[WORK_KERNEL_IID]]
            self.device_kernels.append(
                DeviceKernel(work.numbers[WORK_ID], work.numbers[WORK_DURATION], *names)
            )

    def add_counters(self, packet: Message) -> None:
        for spec in packet.each(GPU_COUNTERS, COUNTER_DESCRIPTOR, COUNTER_SPEC):
            self.counters.add(spec.text(SPEC_NAME))
        for event in packet.each(FTRACE_BUNDLE, FTRACE_EVENT):
            self.counters.update(
                name for number, name in COUNTERS_IN_FTRACE.items() if event.contents[number]
            )

    def of(self, category: str) -> list[Slice]:
        return [each for each in self.slices if each.category == category]
