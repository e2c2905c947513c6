// SPDX-License-Identifier: Apache-2.0

//go:generate go run go.opentelemetry.io/collector/cmd/mdatagen@v0.165.0 metadata.yaml

// Package cudareceiver runs the otel-cuda agent and feeds its telemetry to the Collector.
// All knowledge of CUDA is the agent's.
package cudareceiver
