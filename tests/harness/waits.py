from tests.harness.processes import wait_until

ONE_EXPORT = {"OTEL_METRIC_EXPORT_INTERVAL": "600000"}
HANG_SOON = {"OTEL_CUDA_HANG_AFTER": "2s", "OTEL_CUDA_IDLE_AFTER": "2s"}
TRACE_ID, SPAN_ID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
IN_A_TRACE = {
    "OTEL_CUDA_PARENT_FROM_TRACEPARENT": "true",
    "TRACEPARENT": f"00-{TRACE_ID}-{SPAN_ID}-01",
}


def of_kind(telemetry, kind):
    spans = (span for span in telemetry.spans if span.attributes["cuda.sync.kind"] == kind)
    return sorted(spans, key=lambda span: span.start_ns)


def back_pressure_during(telemetry, seconds):
    return telemetry.total("gpu.cuda.backpressure.time") / float(seconds)


def first_finding(telemetry):
    return wait_until(lambda: telemetry.events, "a finding")[0].attributes
