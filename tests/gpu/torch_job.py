"""Trains a small model with PyTorch's own kernels, cuBLAS and cuDNN, and replays CUDA graphs."""
from __future__ import annotations

import hashlib
import importlib
import os
import time
from pathlib import Path
from typing import Any

from job_protocol import REPLAYS, Phase, serve

# Only the GPU's machine has it.
torch: Any = importlib.import_module("torch")

DEVICE = "cuda"
WARM_UP_STEPS, STEPS = 5, 50
BATCH, SIDE, CHANNELS, WIDTH, CLASSES = 32, 16, 16, 256, 10


def digest(*tensors: Any) -> str:
    """It only copies, and so waits for the GPU without a launch."""
    values = [tensor.detach().cpu().tolist() for tensor in tensors]
    return hashlib.sha256(repr(values).encode()).hexdigest()


class Training:
    def __init__(self) -> None:
        self.model = torch.nn.Sequential(
            torch.nn.Conv2d(3, CHANNELS, 3, padding=1),
            torch.nn.ReLU(),
            torch.nn.Flatten(),
            torch.nn.Linear(CHANNELS * SIDE * SIDE, WIDTH),
            torch.nn.LayerNorm(WIDTH),
            torch.nn.GELU(),
            torch.nn.Linear(WIDTH, CLASSES),
        ).to(DEVICE)
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.images = torch.randn(BATCH, 3, SIDE, SIDE)
        self.labels = torch.randint(CLASSES, (BATCH,)).to(DEVICE)

    def loop(self, steps: int = STEPS) -> str:
        for _ in range(steps):
            self.optimizer.zero_grad()
            with torch.autocast(DEVICE):
                scores = self.model(self.images.to(DEVICE))
                loss = torch.nn.functional.cross_entropy(scores, self.labels)
            loss.backward()
            self.optimizer.step()
        return digest(loss, self.model[0].weight, self.model[-1].weight)


class Graphs:
    def __init__(self) -> None:
        self.state, self.weights, self.product = torch.randn(3, WIDTH, WIDTH).to(DEVICE)
        # What sets itself up for a stream must have done so before a capture.
        self.stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            self.step()
        self.old_graph = self.capture()
        self.replay(self.old_graph)

    def step(self) -> None:
        torch.mm(self.state, self.weights, out=self.product)
        torch.tanh(self.product, out=self.state)
        self.state.mul_(0.5)

    def capture(self) -> Any:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream):
            self.step()
        return graph

    def replay(self, graph: Any) -> str:
        for _ in range(REPLAYS):
            graph.replay()
        return digest(self.state)


def profile(phase: Phase, path: Path) -> str:
    kinds = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA]) as profiler:
        # The profiler drops kernels that its clock puts outside the window.
        time.sleep(0.1)
        result = phase()
        torch.cuda.synchronize()
        time.sleep(0.1)
    profiler.export_chrome_trace(str(path))
    return result


def main() -> None:
    # Starting CUPTI anew for each phase is known to crash on graphs.
    os.environ["TEARDOWN_CUPTI"] = "0"
    # Both runs must choose the same kernels, and compute the same bits.
    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    training, graphs = Training(), Graphs()
    training.loop(WARM_UP_STEPS)
    phases: dict[str, Phase] = {
        "loop": training.loop,
        "old_graph": lambda: graphs.replay(graphs.old_graph),
        "new_graph": lambda: graphs.replay(graphs.capture()),
    }
    serve(phases, profile)


if __name__ == "__main__":
    main()
