"""Speed and memory beside PyTorch. docs/speed.md and docs/gpu.md have the methods."""
