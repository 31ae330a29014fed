// A server on mcp-go, with the spans that mcp-go itself makes.
package main

import (
	"context"
	"errors"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"uptake/tests/go/run"
)

func getInvoice(_ context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	id, err := request.RequireString("invoice_id")
	switch {
	case err != nil:
		return mcp.NewToolResultError(err.Error()), nil
	case id == "missing":
		return mcp.NewToolResultError("there is no such invoice"), nil
	case id == "crash":
		return nil, errors.New("the ledger is corrupt")
	}
	return mcp.NewToolResultText("the invoice"), nil
}

func main() {
	acme := server.NewMCPServer("acme-mcp", "1.4.0", server.WithTracer(tracer{}))
	acme.AddTool(mcp.NewTool("acme_get_invoice", mcp.WithString("invoice_id", mcp.Required())), getInvoice)
	run.Server(server.NewStreamableHTTPServer(acme), func() error { return server.ServeStdio(acme) })
}
