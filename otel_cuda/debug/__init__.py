"""`otel-cuda debug`: traces one container from an ephemeral container in its pod.

`tracer`, `membership` and `room` run in that container. The rest runs on the operator's machine.
"""
