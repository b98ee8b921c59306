"""Trains a small model under the real torch.profiler, with shapes, stacks and memory.

Usage: torch_profiled.py TRACE.json
"""
import importlib
import sys
from typing import Any

torch: Any = importlib.import_module("torch")
STEPS = 3


def train_step(model: Any, optimizer: Any) -> None:
    with torch.profiler.record_function("forward"):
        loss = model(torch.randn(8, 32)).square().mean()
    with torch.profiler.record_function("backward"):
        loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def main() -> None:
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, 4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU],
        schedule=torch.profiler.schedule(wait=0, warmup=1, active=STEPS, repeat=1),
        on_trace_ready=lambda done: done.export_chrome_trace(sys.argv[1]),
        record_shapes=True,
        profile_memory=True,
        with_stack=True,
    ) as profiler:
        for _ in range(1 + STEPS):
            train_step(model, optimizer)
            profiler.step()


if __name__ == "__main__":
    main()
