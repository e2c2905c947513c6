"""GPU use that is not allowed, mining and exfiltration: rules over each process's calls."""
