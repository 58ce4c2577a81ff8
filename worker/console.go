package worker

import "context"

// ConsoleSettings is where the operator's web page is served.
type ConsoleSettings struct {
	Addr  string `env:"CONSOLE_ADDR, default=off"`
	Token string `env:"CONSOLE_TOKEN"`
}

func (c ConsoleSettings) check(p problems) {
	p.require("CONSOLE_ADDR", isOff(c.Addr), "this build has no console")
}

func (w *Worker) serveConsole(context.Context) error { return nil }
