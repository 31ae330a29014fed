package acme;

import io.modelcontextprotocol.json.McpJsonDefaults;
import io.modelcontextprotocol.server.McpServer;
import io.modelcontextprotocol.server.McpServerFeatures.SyncToolSpecification;
import io.modelcontextprotocol.server.transport.StdioServerTransportProvider;
import io.modelcontextprotocol.spec.McpSchema.CallToolResult;
import io.modelcontextprotocol.spec.McpSchema.Tool;
import java.util.List;
import java.util.Map;

/** A stdio server on the official Java SDK. */
public final class SdkServer {
  private SdkServer() {}

  static CallToolResult getInvoice(Object id) {
    if ("crash".equals(id)) {
      throw new IllegalStateException("the ledger is corrupt");
    }
    return CallToolResult.builder().addTextContent("the invoice").isError("missing".equals(id)).build();
  }

  public static void main(String[] arguments) {
    Map<String, Object> schema = Map.of(
        "type", "object",
        "properties", Map.of("invoice_id", Map.of("type", "string")),
        "required", List.of("invoice_id"));
    var tool = new SyncToolSpecification(
        Tool.builder("acme_get_invoice", schema).build(),
        (exchange, request) -> getInvoice(request.arguments().get("invoice_id")));
    McpServer.sync(new StdioServerTransportProvider(McpJsonDefaults.getMapper()))
        .serverInfo("acme-mcp", "1.4.0")
        .tools(Tracing.traced(tool))
        .build();
  }
}
