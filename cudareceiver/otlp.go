// SPDX-License-Identifier: Apache-2.0

package cudareceiver

import (
	"context"
	"errors"
	"fmt"
	"net"

	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"go.opentelemetry.io/collector/pipeline"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	format = "protobuf"
	// A crowded node's metrics can exceed gRPC's default of 4 MiB.
	maxRequestBytes = 64 << 20
)

// service adds the OTLP service of one signal to a server.
type service func(*grpc.Server, *receiverhelper.ObsReport)

func serveOTLP(
	socket string,
	services map[pipeline.Signal]service,
	settings receiver.Settings,
	report func(*componentstatus.Event),
) (*grpc.Server, error) {
	counts, err := receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{
		ReceiverID: settings.ID, Transport: "grpc", ReceiverCreateSettings: settings,
	})
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, fmt.Errorf("no socket for the agent, set TMPDIR to a short local path: %w", err)
	}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(maxRequestBytes))
	for _, register := range services {
		register(server, counts)
	}
	go func() {
		if err := server.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			report(componentstatus.NewPermanentErrorEvent(err))
		}
	}()
	return server, nil
}

// refusal tells the agent whether to send again what a pipeline did not take.
func refusal(err error) error {
	switch {
	case err == nil:
		return nil
	case consumererror.IsPermanent(err):
		return status.Error(codes.Internal, err.Error())
	default:
		return status.Error(codes.Unavailable, err.Error())
	}
}

type tracesServer struct {
	ptraceotlp.UnimplementedGRPCServer
	next   consumer.Traces
	counts *receiverhelper.ObsReport
}

func tracesService(next consumer.Traces) service {
	return func(server *grpc.Server, counts *receiverhelper.ObsReport) {
		ptraceotlp.RegisterGRPCServer(server, &tracesServer{next: next, counts: counts})
	}
}

func (s *tracesServer) Export(
	ctx context.Context, request ptraceotlp.ExportRequest,
) (ptraceotlp.ExportResponse, error) {
	ctx, spans := s.counts.StartTracesOp(ctx), request.Traces().SpanCount()
	err := s.next.ConsumeTraces(ctx, request.Traces())
	s.counts.EndTracesOp(ctx, format, spans, err)
	return ptraceotlp.NewExportResponse(), refusal(err)
}

type metricsServer struct {
	pmetricotlp.UnimplementedGRPCServer
	next   consumer.Metrics
	counts *receiverhelper.ObsReport
}

func metricsService(next consumer.Metrics) service {
	return func(server *grpc.Server, counts *receiverhelper.ObsReport) {
		pmetricotlp.RegisterGRPCServer(server, &metricsServer{next: next, counts: counts})
	}
}

func (s *metricsServer) Export(
	ctx context.Context, request pmetricotlp.ExportRequest,
) (pmetricotlp.ExportResponse, error) {
	ctx, points := s.counts.StartMetricsOp(ctx), request.Metrics().DataPointCount()
	err := s.next.ConsumeMetrics(ctx, request.Metrics())
	s.counts.EndMetricsOp(ctx, format, points, err)
	return pmetricotlp.NewExportResponse(), refusal(err)
}

type logsServer struct {
	plogotlp.UnimplementedGRPCServer
	next   consumer.Logs
	counts *receiverhelper.ObsReport
}

func logsService(next consumer.Logs) service {
	return func(server *grpc.Server, counts *receiverhelper.ObsReport) {
		plogotlp.RegisterGRPCServer(server, &logsServer{next: next, counts: counts})
	}
}

func (s *logsServer) Export(
	ctx context.Context, request plogotlp.ExportRequest,
) (plogotlp.ExportResponse, error) {
	ctx, records := s.counts.StartLogsOp(ctx), request.Logs().LogRecordCount()
	err := s.next.ConsumeLogs(ctx, request.Logs())
	s.counts.EndLogsOp(ctx, format, records, err)
	return plogotlp.NewExportResponse(), refusal(err)
}
