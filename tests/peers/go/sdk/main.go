// A server on the official Go SDK. listing.go is the listing of docs/instrumenting.md.
package main

import (
	"context"
	"errors"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"uptake/tests/go/run"
)

type arguments struct {
	InvoiceID string `json:"invoice_id"`
}

func getInvoice(_ context.Context, _ *mcp.CallToolRequest, given arguments) (*mcp.CallToolResult, any, error) {
	if given.InvoiceID == "crash" {
		return nil, nil, errors.New("the ledger is corrupt")
	}
	content := []mcp.Content{&mcp.TextContent{Text: "the invoice"}}
	return &mcp.CallToolResult{Content: content, IsError: given.InvoiceID == "missing"}, nil, nil
}

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "acme-mcp", Version: "1.4.0"}, nil)
	server.AddReceivingMiddleware(traceCalls)
	mcp.AddTool(server, &mcp.Tool{Name: "acme_get_invoice"}, getInvoice)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	run.Server(handler, func() error { return server.Run(context.Background(), &mcp.StdioTransport{}) })
}
