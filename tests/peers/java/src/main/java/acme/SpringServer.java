package acme;

import io.modelcontextprotocol.spec.McpSchema.CallToolResult;
import java.util.Map;
import org.springframework.ai.mcp.annotation.McpTool;
import org.springframework.ai.mcp.annotation.McpToolParam;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.stereotype.Component;

/** A Streamable HTTP server on Spring AI, on a free port. */
@SpringBootApplication
public class SpringServer {
  @Component
  static class Invoices {
    @McpTool(name = "acme_get_invoice")
    public CallToolResult getInvoice(@McpToolParam(required = true) String invoice_id) {
      return SdkServer.getInvoice(invoice_id);
    }
  }

  public static void main(String[] arguments) {
    var application = new SpringApplication(SpringServer.class);
    application.setDefaultProperties(Map.of(
        "server.address", "127.0.0.1",
        "server.port", "0",
        "spring.ai.mcp.server.name", "acme-mcp",
        "spring.ai.mcp.server.protocol", "STREAMABLE"));
    String port = application.run(arguments).getEnvironment().getProperty("local.server.port");
    System.err.println("Listening on http://127.0.0.1:" + port + "/mcp");
  }
}
