"""Released PyTorch and vLLM, run unpatched on the simulated driver or on a GPU."""
