package role

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"appliance/pkg/config"
	"appliance/pkg/datadir"
	"appliance/pkg/lifecycle"
	"appliance/pkg/node/host"
	"appliance/pkg/pki"
)

// prepareHost finds out who and where this server is, and secures its ports.
func (s *server) prepareHost(ctx context.Context, h *lifecycle.Handle) (err error) {
	if s.config.Join != "" {
		return errors.New("join is set, and a server can't join another; run `appliance agent`, or remove the option")
	}
	if isAgent, err := datadir.Exists(s.dir.Membership()); isAgent || err != nil {
		return cmp.Or(err, fmt.Errorf("data directory %s is an agent's; run `appliance agent`, or choose another --data-dir", s.dir))
	}
	if s.token, err = s.config.JoinToken(); err != nil {
		return err
	}
	if err := host.EnsureLoopback(); err != nil {
		return err
	}
	if !s.config.DisableAgent {
		if err := s.checkHost(); err != nil {
			return err
		}
	}
	if err := s.openPort(ctx, h); err != nil {
		return err
	}
	if err := s.checkDatastore(); err != nil {
		return err
	}
	if s.machine, err = s.findMachine(ctx, h); err != nil {
		return err
	}
	if err := host.ExemptFromProxy(s.network, s.machine.name, s.machine.addresses); err != nil {
		return err
	}
	if s.id, err = s.dir.ServerID(); err != nil {
		return err
	}
	// Later, a directory that is missing may be on its way back, so only a first boot makes it.
	if hasData, err := s.dir.HasEtcdData(); !hasData && err == nil {
		if err := datadir.MakeDir(s.config.Addons.Dir, 0o755); err != nil {
			h.Log.WithError(err).Info("going on without an addons directory")
		}
	}
	return h.Idle(ctx, fmt.Sprintf("%s at %s", s.machine.name, s.machine.address))
}

func (s *server) findMachine(ctx context.Context, h *lifecycle.Handle) (machine, error) {
	name, err := s.config.NodeName, error(nil)
	if name == "" {
		name, err = s.lastName()
	}
	if err == nil {
		name, err = nodeName(name)
	}
	if err != nil {
		return machine{}, err
	}
	if err := awaitNodeIP(ctx, h, s.config); err != nil {
		return machine{}, err
	}
	// A server that keeps to one address most likely wants its node there too.
	m, err := locateMachine(name, s.config, s.config.API.Bound())
	if err != nil {
		return m, err
	}
	if err := s.network.CheckNodeAddress(m.address); err != nil {
		return m, fmt.Errorf("%w, and name that with --node-ip", err)
	}
	return m, nil
}

// lastName falls back on the node's certificate, for a directory that has no record of the name.
func (s *server) lastName() (string, error) {
	name, err := s.dir.NodeName()
	if own, unread := s.pki.Certificate(pki.Node); name == "" && unread == nil {
		name = strings.TrimPrefix(own.Subject.CommonName, "system:node:")
	}
	if name == "" || err != nil {
		return "", err
	}
	if name, err = config.ParseNodeName(name); err != nil {
		return "", fmt.Errorf("node-name in %s is damaged: %w; or set --node-name", s.dir, err)
	}
	return name, nil
}
