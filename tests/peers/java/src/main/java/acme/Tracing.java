package acme;

import io.modelcontextprotocol.server.McpServerFeatures.SyncToolSpecification;
import io.modelcontextprotocol.spec.McpSchema.CallToolResult;
import io.opentelemetry.api.GlobalOpenTelemetry;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanKind;
import io.opentelemetry.api.trace.StatusCode;
import io.opentelemetry.context.Scope;

final class Tracing {
  /** The same tool, with one span for each call. */
  static SyncToolSpecification traced(SyncToolSpecification tool) {
    return new SyncToolSpecification(tool.tool(), (exchange, request) -> {
      // A span with no parent is recorded whatever the caller sampled.
      Span span = GlobalOpenTelemetry.getTracer("mcp-java-sdk")
          .spanBuilder("tools/call " + request.name())
          .setNoParent()
          .setSpanKind(SpanKind.SERVER)
          .setAttribute("mcp.method.name", "tools/call")
          .setAttribute("gen_ai.tool.name", request.name())
          .setAttribute("mcp.session.id", exchange.sessionId())
          .setAttribute("mcp.client.name", exchange.getClientInfo().name())
          // The SDK refuses an unknown tool or a wrong argument before this runs.
          .setAttribute("uptake.errors_visible", false)
          .startSpan();
      Scope scope = span.makeCurrent();
      try (scope) {
        CallToolResult result = tool.callHandler().apply(exchange, request);
        if (Boolean.TRUE.equals(result.isError())) {
          span.setStatus(StatusCode.ERROR);
        }
        return result;
      } catch (RuntimeException error) {
        span.recordException(error).setStatus(StatusCode.ERROR);
        throw error;
      } finally {
        span.end();
      }
    });
  }
}
