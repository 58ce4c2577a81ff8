package worker

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/internal/gcpace"
	"github.com/reprise/reprise/internal/telemetry"
	"github.com/reprise/reprise/internal/workerconfig"
)

// flushTimeout keeps an absent collector from using up what is left of the grace.
const flushTimeout = 5 * time.Second

// memoryFloor times MaxHeldBytes is about the memory of a worker that is full.
const memoryFloor = 5

// Main runs a worker with the settings in the environment, until SIGTERM or an interrupt.
// The parts are handlers, their options, and [Background] functions.
// It exits with 2 for bad settings, and with 1 if the worker cannot start or go on.
func Main(open boxes.Opener, parts ...dispatcher.Part) {
	settings, err := Load(os.Environ())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	if err := Serve(context.Background(), settings, open, parts...); err != nil {
		slog.Error("the worker has stopped", "error", err)
		os.Exit(1)
	}
}

// Serve is Main with settings in hand. It takes the process over: it sets the default logger
// and, unless the program has, OpenTelemetry's global providers and the garbage collector's pace. It ends on a signal as it
// does with ctx. A second signal kills at once.
func Serve(ctx context.Context, settings Settings, open boxes.Opener, parts ...dispatcher.Part) error {
	settings, err := workerconfig.Complete(settings)
	if err != nil {
		return err
	}
	slog.SetDefault(settings.Log.Logger(os.Stderr))
	defer gcpace.Start(memoryFloor * settings.MaxHeldBytes)()
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop)

	signals := telemetry.Start(ctx, telemetry.Config{Service: settings.Service, Served: !workerconfig.IsOff(settings.HTTPAddr), Logger: slog.Default()})
	grace, endGrace := context.WithCancel(context.WithoutCancel(ctx))
	defer endGrace()
	context.AfterFunc(ctx, func() { time.AfterFunc(settings.ShutdownGrace, endGrace) })
	defer func() {
		flushing, cancel := context.WithTimeout(grace, flushTimeout)
		defer cancel()
		signals.Stop(flushing)
	}()

	w, err := New(ctx, Config{Settings: settings, Open: open, Metrics: signals.Metrics}, parts...)
	if err != nil {
		if ctx.Err() != nil { // stopped while starting
			return nil
		}
		return err
	}
	return w.Run(ctx)
}
