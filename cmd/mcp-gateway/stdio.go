package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"mcp-gateway/internal/app/config"
	"mcp-gateway/internal/app/connect"
	"mcp-gateway/internal/app/gateway"
	"mcp-gateway/internal/base/localnet"
	"mcp-gateway/internal/base/textfile"
	"mcp-gateway/internal/telemetry"
)

func connectCommand() *cobra.Command {
	opts := connect.Options{Header: http.Header{}, In: os.Stdin, Out: os.Stdout}
	var headers []string
	var tokenFile, caFile string
	command := &cobra.Command{
		Use:   "connect URL|unix:PATH",
		Short: "Let a stdio-only client use a Streamable HTTP endpoint",
		Args:  cobra.ExactArgs(1),
		PreRunE: func(*cobra.Command, []string) error {
			for _, header := range headers {
				name, value, found := strings.Cut(header, ":")
				if !found {
					return errors.New("--header takes NAME: VALUE")
				}
				opts.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
			}
			if tokenFile != "" && opts.Header["Authorization"] != nil {
				return errors.New("--token-file does not go with an Authorization header")
			}
			return nil
		},
		RunE: fails(func(command *cobra.Command, args []string) error {
			token, err := readIfNamed(tokenFile, os.Getenv("MCP_GATEWAY_TOKEN"))
			if err != nil {
				return err
			}
			ca, err := readIfNamed(caFile, "")
			if err == nil && caFile != "" {
				opts.TLS, err = config.ClientTLS{CA: config.File(ca)}.Build()
			}
			if err != nil {
				return err
			}
			log := telemetry.NewLog(os.Stderr, "text", slog.LevelInfo)
			defer log.Close()
			opts.Address, opts.Token, opts.Log = args[0], token, log.Logger
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return connect.Run(ctx, opts)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&tokenFile, "token-file", "", "send the bearer token in this `FILE` (default $MCP_GATEWAY_TOKEN)")
	flags.StringArrayVar(&headers, "header", nil, "send this `\"NAME: VALUE\"` with every request")
	flags.StringVar(&opts.Path, "path", "/mcp", "the endpoint's `PATH` on a socket or a pipe")
	flags.StringVar(&caFile, "ca-file", "", "trust the certificates in this PEM `FILE`")
	return command
}

func readIfNamed(path, fallback string) (string, error) {
	if path == "" {
		return strings.TrimSpace(fallback), nil
	}
	content, err := textfile.Read(path)
	text := strings.TrimSpace(string(content))
	if err == nil && text == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return text, err
}

func wrapCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "wrap -- COMMAND [ARG...]",
		Short: "Serve a stdio server on the socket that MCP_ENDPOINT names, until stdin ends",
		Args:  cobra.MinimumNArgs(1),
		RunE: fails(func(command *cobra.Command, args []string) error {
			endpoint := os.Getenv("MCP_ENDPOINT")
			if endpoint == "" {
				return errors.New("MCP_ENDPOINT is not set: it names the socket or the pipe to listen on")
			}
			// The launcher meant its environment for the server, but its offer for wrap alone.
			source := config.Source{Text: "log: {requests: false}", Listen: []string{localnet.AddressOf(endpoint)}, Command: args, Env: map[string]string{}}
			for _, variable := range os.Environ() {
				if name, value, _ := strings.Cut(variable, "="); name != "" && name != "MCP_ENDPOINT" && name != "MCP_TRANSPORTS" {
					source.Env[name] = value
				}
			}
			ctx, stop := context.WithCancel(command.Context())
			defer stop()
			go func() {
				_, _ = io.Copy(io.Discard, os.Stdin)
				stop()
			}()
			return run(ctx, source, func(_ *gateway.Gateway, out io.Writer) error {
				_, err := fmt.Fprintln(out, "ready")
				return err
			})
		}),
	}
	command.Flags().SetInterspersed(false)
	return command
}
