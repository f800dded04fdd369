package role

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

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
	name, err := nodeName(s.config.NodeName)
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

// preparePKI makes or renews the certificates, and hands out the admin's.
func (s *server) preparePKI(ctx context.Context, h *lifecycle.Handle) error {
	hasData, err := s.dir.HasEtcdData()
	if err != nil {
		return err
	}
	hasData = hasData || s.hasExternalData
	hosts := append(slices.Clone(s.config.TLSSAN), s.advertised().String())
	if bound := s.config.API.Bound(); bound.IsValid() {
		hosts = append(hosts, bound.String())
	}
	leaves := pki.ServerLeaves(pki.ServerFacts{
		NodeName: s.machine.name, NodeAddresses: s.machine.addresses, ExtraHosts: hosts,
		APIService: s.config.Network.APIService(), ClusterDomain: s.config.Network.Domain,
	})
	if !s.config.DisableAgent {
		leaves = append(leaves, pki.NodeLeaves(s.machine.name, s.machine.addresses)...)
	}
	issued, err := s.pki.Ensure(leaves, hasData, time.Now())
	if err != nil {
		return err
	}
	if err := s.keepRanges(hasData); err != nil {
		return err
	}
	for _, certificate := range issued {
		if hasData {
			h.Log.Infof("issued %s again: %s", certificate.Name, certificate.Reason)
		}
	}

	kubeconfig, err := s.pki.PortableKubeconfig(pki.Admin, s.localURL)
	if err != nil {
		return err
	}
	if err := datadir.WriteFile(s.config.WriteKubeconfig, kubeconfig, fs.FileMode(cmp.Or(s.config.KubeconfigMode, 0o600))); err != nil {
		return fmt.Errorf("%w; --write-kubeconfig names another place", err)
	}
	if err := s.record.SetAccess(s.advertisedURL(), s.config.WriteKubeconfig); err != nil {
		return err
	}
	return h.Idle(ctx, "the admin kubeconfig is "+s.config.WriteKubeconfig)
}
