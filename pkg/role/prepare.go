package role

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"appliance/pkg/controlplane/etcd"
	"appliance/pkg/datadir"
	"appliance/pkg/lifecycle"
	"appliance/pkg/node/host"
	"appliance/pkg/pki"
)

// prepareHost finds out who and where this server is, and secures its ports.
func (s *server) prepareHost(ctx context.Context, h *lifecycle.Handle) (err error) {
	if err := host.EnsureLoopback(); err != nil {
		return err
	}
	if !s.config.DisableAgent {
		if err := s.checkHost(); err != nil {
			return err
		}
	}
	api := host.Port{Address: fmt.Sprintf(":%d", s.config.HTTPSListenPort), Purpose: "the API", Flag: "--https-listen-port"}
	// The process's exit closes this. An apiserver that isn't ready at a stop is
	// left running, and panics if its listener fails.
	if s.listener, err = api.Listen(); err != nil {
		return err
	}
	for _, address := range []string{etcd.ClientAddress, etcd.PeerAddress, etcd.HTTPAddress} {
		if err := (host.Port{Address: address, Purpose: "etcd"}).CheckFree(); err != nil {
			return err
		}
	}
	if s.machine, err = findMachine(ctx, h, s.config); err != nil {
		return err
	}
	if s.id, err = s.dir.ServerID(); err != nil {
		return err
	}
	return h.Idle(ctx, fmt.Sprintf("%s at %s", s.machine.name, s.machine.address))
}

// preparePKI makes or renews the certificates, and hands out the admin's.
func (s *server) preparePKI(ctx context.Context, h *lifecycle.Handle) error {
	hasData, err := s.dir.HasEtcdData()
	if err != nil {
		return err
	}
	leaves := pki.ServerLeaves(pki.ServerFacts{
		NodeName: s.machine.name, NodeAddresses: s.machine.addresses, ExtraHosts: s.config.TLSSAN,
		APIService: s.config.Network.APIService(), ClusterDomain: s.config.Network.Domain,
	})
	if !s.config.DisableAgent {
		leaves = append(leaves, pki.NodeLeaves(s.machine.name, s.machine.addresses)...)
	}
	issued, err := s.pki.Ensure(leaves, hasData, time.Now())
	if err != nil {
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
	if err := datadir.WriteFile(s.config.WriteKubeconfig, kubeconfig, 0o600); err != nil {
		return fmt.Errorf("%w; --write-kubeconfig names another place", err)
	}
	url := "https://" + netip.AddrPortFrom(s.machine.address, s.config.HTTPSListenPort).String()
	if err := s.record.SetAccess(url, s.config.WriteKubeconfig); err != nil {
		return err
	}
	return h.Idle(ctx, "the admin kubeconfig is "+s.config.WriteKubeconfig)
}
