// Package run has what the test servers share: their exporter, and their choice of transport.
package run

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// Server serves HTTP on a free port if the first argument is "http", and otherwise stdio.
// It exports spans only if it is given an endpoint.
func Server(handler http.Handler, serveStdio func() error) {
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" {
		exporter, err := otlptracehttp.New(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
		otel.SetTracerProvider(provider)
		defer provider.Shutdown(context.Background())
	}
	if len(os.Args) < 2 || os.Args[1] != "http" {
		if err := serveStdio(); err != nil {
			log.Print(err)
		}
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintf(os.Stderr, "Listening on http://%s/mcp\n", listener.Addr())
	log.Print(http.Serve(listener, handler))
}
