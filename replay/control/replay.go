package control

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/replay"
)

// completeReplay adds what the leader has to know of other services.
func (c *Client) completeReplay(ctx context.Context, command replay.Command) (replay.Command, error) {
	readers := c.conn().RecentServices()
	if command.For != "" {
		reader, err := c.reader(ctx, strings.TrimSpace(command.For))
		if err != nil {
			return command, err
		}
		if err := reader.checkReads(command.Topics); err != nil {
			return command, err
		}
		if command.For, readers = reader.Name, []string{reader.Name}; command.Topics == nil {
			command.Topics = protocol.Distinct(reader.Profile.Topics)
		}
	}
	if command.ReaderRetention == nil && !command.Force {
		command.ReaderRetention = c.shortestRetention(readers, command.Topics)
	}
	return command, nil
}

// reader returns a service with its profile, which may be from before it stopped.
func (c *Client) reader(ctx context.Context, name string) (Service, error) {
	services, err := c.Status(ctx, name)
	if err != nil {
		return Service{}, err
	}
	if services[0].Profile == nil {
		return Service{}, c.conn().NoAnswer(name)
	}
	return services[0], nil
}

// checkReads returns an error unless the service reads all the topics, and at least one.
func (s Service) checkReads(topics []string) error {
	if len(s.Profile.Topics) == 0 {
		return fmt.Errorf("%s reads no topic", s.Name)
	}
	for _, topic := range topics {
		if !slices.Contains(s.Profile.Topics, strings.TrimSpace(topic)) {
			return fmt.Errorf("%s does not read %s: it reads %s", s.Name, topic, strings.Join(s.Profile.Topics, ", "))
		}
	}
	return nil
}

// shortestRetention returns the shortest retention among each topic's readers, in seconds.
// It covers the given topics, or all if there are none.
func (c *Client) shortestRetention(readers, topics []string) map[string]float64 {
	shortest := make(map[string]float64)
	for _, service := range readers {
		profile := c.conn().Seen(service).Profile
		if profile == nil || profile.RetentionSeconds <= 0 {
			continue
		}
		for _, topic := range profile.Topics {
			if known, ok := shortest[topic]; (topics == nil || slices.Contains(topics, topic)) && (!ok || profile.RetentionSeconds < known) {
				shortest[topic] = profile.RetentionSeconds
			}
		}
	}
	return shortest
}
