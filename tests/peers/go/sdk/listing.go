package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// traceCalls records one span for each tool call.
func traceCalls(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		call, isCall := request.(*mcp.CallToolRequest)
		if !isCall {
			return next(ctx, method, request)
		}
		// A new root is recorded whatever the caller sampled.
		ctx, span := otel.Tracer("mcp-go-sdk").Start(ctx, method+" "+call.Params.Name,
			trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
		set := func(key, value string) { span.SetAttributes(attribute.String(key, value)) }
		set("mcp.method.name", method)
		set("gen_ai.tool.name", call.Params.Name)
		set("mcp.session.id", call.Session.ID())
		set("mcp.protocol.version", call.ProtocolVersion())
		if client := call.ClientInfo(); client != nil {
			set("mcp.client.name", client.Name)
		}
		if call.Extra != nil && call.Extra.TokenInfo != nil {
			set("user.id", call.Extra.TokenInfo.UserID)
		}

		result, err := next(ctx, method, request)
		if rpcError := (*jsonrpc.Error)(nil); errors.As(err, &rpcError) {
			set("rpc.response.status_code", strconv.FormatInt(rpcError.Code, 10))
		}
		if err != nil {
			span.SetStatus(codes.Error, err.Error())
		} else if answer := result.(*mcp.CallToolResult); answer.NeedsInput() {
			set("uptake.result_type", "input_required")
		} else if cause := answer.GetError(); cause != nil {
			span.SetStatus(codes.Error, cause.Error())
		} else if answer.IsError {
			span.SetStatus(codes.Error, "")
		}
		return result, err
	}
}
