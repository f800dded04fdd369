package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"appliance/pkg/config"
	"appliance/pkg/datadir"
)

// addAgents installs and boots them as a user would, with a token from the server.
func (l Lab) addAgents(ctx context.Context, server Node, opts Options) ([]Node, error) {
	text, err := server.output("appliance", "token", "create", "--description=the lab's agents", "-o", "json")
	if err != nil {
		return nil, fmt.Errorf("making a token: %w", err)
	}
	var invitation struct{ URL, Token string }
	if err := json.Unmarshal(text, &invitation); err != nil {
		return nil, fmt.Errorf("making a token: %w", err)
	}
	settings := fmt.Appendf(nil, "join: %q\ntoken: %q\n", invitation.URL, invitation.Token)

	// An archive may have come through a pipe, so the agents get the server's copies.
	disk := Options{Offline: opts.Offline, DataDir: datadir.Dir(config.Default().DataDir)}
	archives, err := os.ReadDir(server.path("root", opts.DataDir.Images()))
	if ignoreMissing(err) != nil {
		return nil, err
	}
	agents := make([]Node, opts.Agents)
	return agents, locked(func() error {
		// Another command may have removed the lab while the server started.
		if _, err := l.Node(server.Name); err != nil {
			return err
		}
		for i := range agents {
			agent := &agents[i]
			*agent = Node{lab: l, Name: fmt.Sprint("agent-", i+1), Role: "agent", Host: byte(firstAgentHost + i)}
			opts.Progress("installing " + agent.Name)
			if err := agent.install(disk); err != nil {
				return err
			}
			for _, archive := range archives {
				name := archive.Name()
				if err := copyFile(server.path("root", opts.DataDir.Images(), name), agent.path("root", disk.DataDir.Images(), name), 0o644); err != nil {
					return err
				}
			}
			if err := datadir.WriteFile(agent.path("root", config.DefaultFile), settings, 0o600); err != nil {
				return err
			}
			if err := agent.boot(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}
