package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"mcp-gateway/internal/app/config"
	"mcp-gateway/internal/app/gateway"
)

// run serves until ctx ends or a signal comes. A second signal cuts the shutdown short.
func run(ctx context.Context, source config.Source, started func(*gateway.Gateway) error) error {
	stops := make(chan os.Signal, 2)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	surviveBrokenPipes()
	hurry, stopWaiting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWaiting()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		<-stops
		stop()
		<-stops
		stopWaiting()
	}()
	reload := reloads(stop)

	g, err := gateway.Start(ctx, source)
	if err != nil {
		return err
	}
	if err = started(g); err != nil {
		stop()
	}
	return errors.Join(err, g.Run(ctx, hurry, reload))
}

// reloads passes SIGHUP on, unless it says that the gateway's terminal was closed.
func reloads(stop func()) <-chan os.Signal {
	hangups, reload := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	hasTerminal := func() bool { return term.IsTerminal(int(os.Stderr.Fd())) }
	hadTerminal := hasTerminal()
	go func() {
		for hangup := range hangups {
			if hadTerminal && !hasTerminal() {
				stop()
				return
			}
			reload <- hangup
		}
	}()
	return reload
}

// surviveBrokenPipes lets a process whose stdout or stderr is closed live to stop its children.
func surviveBrokenPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
