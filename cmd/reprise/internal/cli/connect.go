package cli

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/internal/cmdline"
	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/workerconfig"
	"github.com/reprise/reprise/message/registry"
	"github.com/reprise/reprise/message/registry/transcode"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/worker"
	"github.com/reprise/reprise/worker/msk"
)

func (a *app) jsonFlag(command *cobra.Command) *cobra.Command {
	command.PersistentFlags().BoolVar(&a.json, "json", false, "write JSON")
	return command
}

func (a *app) brokerFlags(command *cobra.Command) *cobra.Command {
	command.PersistentFlags().Var(textFlag(&a.brokers), "brokers", "`host:port` of the brokers, in place of REPRISE_KAFKA_BROKERS")
	return a.jsonFlag(command)
}

// clientFlags are for the commands that ask workers.
func (a *app) clientFlags(command *cobra.Command) *cobra.Command {
	flags := command.PersistentFlags()
	flags.Var(textFlag(&a.controlTopic), "control-topic", "the control `topic`, in place of REPRISE_CONTROL_TOPIC")
	flags.DurationVar(&a.wait, "wait", rpc.DefaultWait, "how long to wait for a service to answer")
	return a.brokerFlags(command)
}

// sameTarget is the flags that a command which the output suggests needs, to reach the same workers.
func (a *app) sameTarget() (flags string) {
	if a.brokers != "" {
		flags += " --brokers=" + cmdline.Quote(a.brokers)
	}
	if a.controlTopic != "" {
		flags += " --control-topic=" + cmdline.Quote(a.controlTopic)
	}
	return flags
}

// override returns environ with a setting replaced, unless value is empty.
func override(environ []string, name, value string) []string {
	if value == "" {
		return environ
	}
	return append(slices.DeleteFunc(slices.Clone(environ), func(variable string) bool {
		return strings.HasPrefix(variable, name+"=") || strings.HasPrefix(variable, name+"_FILE=")
	}), name+"="+value)
}

func load(read func([]string) (worker.Settings, error), environ []string) (worker.Settings, error) {
	settings, err := read(environ)
	if err != nil {
		return settings, exit{exitUsage, err}
	}
	settings.Kafka.SASL.IAM = msk.IAM()
	err = wireRegistry(&settings)
	return settings, err
}

// progressLog shows what a command waits for, apart from its output.
func (a *app) progressLog() *slog.Logger { return slog.New(slog.NewTextHandler(a.Err, nil)) }

// cluster reads how to reach Kafka from the environment and the flags.
func (a *app) cluster() (cluster kafka.Cluster, controlTopic string, err error) {
	environ := override(override(a.Environ, "REPRISE_KAFKA_BROKERS", a.brokers), "REPRISE_CONTROL_TOPIC", a.controlTopic)
	settings, err := load(workerconfig.LoadClient, environ)
	if err != nil {
		return cluster, "", err
	}
	if cluster, err = workerconfig.Cluster(settings.Kafka, "reprise-cli"); err != nil {
		return cluster, "", exit{exitUsage, err}
	}
	return cluster, settings.ControlTopic, nil
}

func (a *app) withClient(ctx context.Context, use func(*control.Client) error) error {
	if a.wait <= 0 {
		return usage("--wait must be above 0")
	}
	cluster, controlTopic, err := a.cluster()
	if err != nil {
		return err
	}
	conn, err := rpc.Dial(ctx, cluster, controlTopic, a.wait)
	if err != nil {
		return err
	}
	defer conn.Close()
	return use((*control.Client)(conn))
}

// withServices connects, and asks for the status of the named services, or of all.
func (a *app) withServices(ctx context.Context, names []string, use func(*control.Client, []control.Service) error) error {
	return a.withClient(ctx, func(client *control.Client) error {
		services, err := client.Status(ctx, names...)
		if err != nil {
			return err
		}
		return use(client, services)
	})
}

var subjectStrategies = map[string]registry.SubjectStrategy{
	"topic": registry.TopicName, "record": registry.RecordName, "topic-record": registry.TopicRecordName,
}

// wireRegistry gives the routes their codec, which package worker does not link.
func wireRegistry(settings *worker.Settings) error {
	if len(settings.Registry.Topics) == 0 {
		return nil
	}
	client, err := registry.New(settings.Registry.Connection())
	if err != nil {
		return exit{exitUsage, err}
	}
	settings.Registry.Codec = transcode.New(client, registry.Subjects(subjectStrategies[strings.ToLower(settings.Registry.SubjectStrategy)]))
	return nil
}
