package worker

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/dispatcher"
)

// Main runs a worker with the settings in the environment, until SIGTERM or an interrupt.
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

// Serve is Main with settings in hand. It takes the process over: it sets the
// default logger, and ends on a signal as it does with ctx. A second signal kills at once.
func Serve(ctx context.Context, settings Settings, open boxes.Opener, parts ...dispatcher.Part) error {
	slog.SetDefault(settings.Log.Logger(os.Stderr))
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop)

	w, err := New(ctx, Config{Settings: settings, Open: open}, parts...)
	if err != nil {
		if ctx.Err() != nil { // stopped while starting
			return nil
		}
		return err
	}
	return w.Run(ctx)
}
