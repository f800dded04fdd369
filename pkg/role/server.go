package role

import (
	"context"
	"fmt"
	"net"

	"github.com/sirupsen/logrus"

	"appliance/pkg/addon"
	"appliance/pkg/config"
	"appliance/pkg/controlplane/apiserver"
	"appliance/pkg/controlplane/controllers"
	"appliance/pkg/controlplane/etcd"
	"appliance/pkg/controlplane/leader"
	"appliance/pkg/controlplane/scheduler"
	"appliance/pkg/lifecycle"
	"appliance/pkg/node/registration"
	"appliance/pkg/pki"
)

// Server runs the server role until ctx ends or a component fails. It can be
// called once in a process, which must exit when it returns.
func Server(ctx context.Context, c config.Config, log *logrus.Logger) error {
	s := &server{election: leader.NewElection(), node: node{
		process:  newProcess(c, log),
		localURL: fmt.Sprintf("https://127.0.0.1:%d", c.HTTPSListenPort),
		taints:   registration.Taints(c.Schedulable),
	}}
	s.pki = pki.Store(s.dir.PKI())
	components := []lifecycle.Component{
		{Name: "host", Run: s.prepareHost},
		{Name: "pki", After: []string{"host"}, Run: s.preparePKI},
		{Name: "etcd", After: []string{"pki"}, Run: s.runEtcd},
		{Name: "apiserver", After: []string{"etcd"}, Run: s.runAPIServer},
		{Name: "bootstrap-addons", After: []string{"apiserver"}, Run: s.runBootstrapAddons},
		{Name: "leader", After: []string{"bootstrap-addons"}, Run: s.runElection},
		{Name: "controller-manager", After: []string{"leader"}, Run: s.election.Lead(s.runControllers)},
		{Name: "scheduler", After: []string{"leader"}, Run: s.election.Lead(s.runScheduler)},
		lifecycle.Barrier("control-plane", "controller-manager", "scheduler"),
		{Name: "addons", After: []string{"control-plane"}, Run: s.election.Lead(s.runAddons)},
	}
	if !c.DisableAgent {
		components = append(components, lifecycle.Component{Name: "registration", After: []string{"bootstrap-addons"}, Run: s.runRegistration})
		components = append(components, s.nodeComponents("registration")...)
	}
	return s.run(ctx, "server", components)
}

type server struct {
	node
	election *leader.Election

	// These are set by the host component, which all others come after.
	id       string
	listener net.Listener
}

func (s *server) runEtcd(ctx context.Context, h *lifecycle.Handle) error {
	return etcd.Run(ctx, h, etcd.Options{Name: s.id, Dir: s.dir.Etcd(), Created: s.dir.EtcdCreated(), PKI: s.pki, Abort: s.abort})
}

func (s *server) runAPIServer(ctx context.Context, h *lifecycle.Handle) error {
	return apiserver.Run(ctx, h, apiserver.Options{
		Listener: s.listener, LocalURL: s.localURL, Advertise: s.machine.address,
		Services: s.config.Network.Services, ClusterDomain: s.config.Network.Domain,
		EtcdURL: etcd.ClientURL, PKI: s.pki,
	})
}

func (s *server) runElection(ctx context.Context, h *lifecycle.Handle) error {
	return s.election.Run(ctx, h, leader.Options{Identity: s.id, Client: s.pki.Client(pki.Elector, s.localURL)})
}

func (s *server) runControllers(ctx context.Context, h *lifecycle.Handle) error {
	return controllers.Run(ctx, h, controllers.Options{
		LocalURL: s.localURL, Pods: s.config.Network.Pods, Services: s.config.Network.Services,
		VolumePluginDir: s.dir.VolumePlugins(), PKI: s.pki,
	})
}

func (s *server) runScheduler(ctx context.Context, h *lifecycle.Handle) error {
	return scheduler.Run(ctx, h, scheduler.Options{LocalURL: s.localURL, PKI: s.pki})
}

func (s *server) runRegistration(ctx context.Context, h *lifecycle.Handle) error {
	return registration.Run(ctx, h, registration.Options{
		Client: s.pki.Client(pki.Registrar, s.localURL), NodeName: s.machine.name, Schedulable: s.config.Schedulable,
	})
}

func (s *server) runBootstrapAddons(ctx context.Context, h *lifecycle.Handle) error {
	return addon.RunBootstrap(ctx, h, s.addonOptions(pki.Admin))
}

func (s *server) runAddons(ctx context.Context, h *lifecycle.Handle) error {
	return addon.Run(ctx, h, s.addonOptions(pki.AddonManager))
}

func (s *server) addonOptions(identity pki.Name) addon.Options {
	return addon.Options{
		Client: s.pki.Client(identity, s.localURL),
		Values: addon.Values{DNS: s.config.Network.DNS, Domain: s.config.Network.Domain},
	}
}
