"""Keeps what the probes cost each process under --max-overhead."""
