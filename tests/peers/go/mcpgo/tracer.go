package main

import (
	"context"

	"github.com/mark3labs/mcp-go/tracing"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// tracer hands mcp-go's spans to OpenTelemetry, unchanged.
type tracer struct{}

type span struct{ trace.Span }

func (tracer) Start(ctx context.Context, name string, kind tracing.SpanKind, attributes ...tracing.Attribute) (context.Context, tracing.Span) {
	kinds := map[tracing.SpanKind]trace.SpanKind{
		tracing.SpanKindServer: trace.SpanKindServer,
		tracing.SpanKindClient: trace.SpanKindClient,
	}
	ctx, started := otel.Tracer("mcp-go").Start(ctx, name, trace.WithSpanKind(kinds[kind]))
	wrapped := span{started}
	wrapped.SetAttributes(attributes...)
	return tracing.ContextWithSpan(ctx, wrapped), wrapped
}

func (s span) SetAttributes(attributes ...tracing.Attribute) {
	for _, it := range attributes {
		s.Span.SetAttributes(attribute.String(it.Key, it.Value))
	}
}

func (s span) RecordError(err error) { s.Span.RecordError(err) }

func (s span) SetStatus(code tracing.StatusCode, description string) {
	if code == tracing.StatusError {
		s.Span.SetStatus(codes.Error, description)
	}
}

func (s span) End() { s.Span.End() }
