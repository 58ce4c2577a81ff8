package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reprise/reprise/internal/cmdline"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/replay"
)

// parsed is a flag that checks its value. None takes an empty one: that is what
// an unset shell variable gives, and a filter that vanished would select everything.
type parsed func(value string) error

func (p parsed) String() string { return "" }
func (p parsed) Type() string   { return "value" }

func (p parsed) Set(value string) error {
	if strings.TrimSpace(value) == "" {
		return errors.New("it is empty")
	}
	return p(value)
}

func textFlag(into *string) parsed {
	return func(value string) error {
		*into = strings.TrimSpace(value)
		return nil
	}
}

func namesFlag(into *[]string) parsed {
	return func(value string) error {
		names, err := cmdline.ParseNames(value)
		*into = append(*into, names...)
		return err
	}
}

// selectorFlag refuses a second value. Other selectors may be repeated, so whoever gives two means both, and not the last.
func selectorFlag(into *string) parsed {
	return func(value string) error {
		if value = strings.TrimSpace(value); *into != "" && *into != value {
			return errors.New("it takes one value: run the command once for each")
		}
		*into = value
		return nil
	}
}

func oneServiceFlag(into *string) parsed {
	return func(value string) error {
		return cmp.Or(topicname.Check(strings.TrimSpace(value)), selectorFlag(into)(value))
	}
}

func serviceFlag(flags *pflag.FlagSet, into *string, help string) {
	flags.VarP(oneServiceFlag(into), "service", "s", help)
}

// takeServices has a command take services both as its arguments and with --service.
func takeServices(command *cobra.Command, into *[]string) {
	command.Flags().VarP(namesFlag(into), "service", "s", "only the service with this `name`; may be repeated")
	command.Args = func(_ *cobra.Command, args []string) error {
		for _, arg := range args {
			if err := namesFlag(into).Set(arg); err != nil {
				return fmt.Errorf("invalid service %.60q: %w", arg, err)
			}
		}
		return nil
	}
}

func byFlag(flags *pflag.FlagSet, into *string) {
	flags.Var(textFlag(into), "by", "`who` gives the command, for the record; the default is user@host")
}

func keyFlag(flags *pflag.FlagSet, into *[]byte, help string) {
	flags.Var(parsed(func(value string) (err error) {
		if *into != nil {
			return errors.New("give one key")
		}
		*into, err = cmdline.ParseKey(value)
		return err
	}), "key", help+`; write any bytes in double quotes, as "a\x00b"`)
}

func requireService(service string) error {
	if service == "" {
		return usage("--service is required; `reprise status` lists the services")
	}
	return nil
}

// windowFlags adds --from and --to.
func windowFlags(flags *pflag.FlagSet, from, to *replay.Time, what string) {
	now := time.Now()
	flags.Var(timeFlag(from, now), "from", what+" at or after this `time`: RFC 3339 with a zone, or how long ago, such as 90m or 2d")
	flags.Var(timeFlag(to, now), "to", what+" before this `time`")
}

func timeFlag(into *replay.Time, now time.Time) parsed {
	return func(value string) (err error) {
		*into, err = cmdline.ParseTime(value, now)
		return err
	}
}
