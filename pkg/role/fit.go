package role

import (
	"cmp"
	"errors"
	"fmt"

	"appliance/pkg/config"
	"appliance/pkg/datadir"
	"appliance/pkg/join"
	"appliance/pkg/pki"
)

// CheckServer refuses what is an agent's.
func CheckServer(c config.Config) error {
	if c.Join != "" {
		return errors.New("join is set, and a server can't join another; run `appliance agent`, or remove the option")
	}
	if isAgent, err := datadir.Exists(datadir.Dir(c.DataDir).Membership()); isAgent || err != nil {
		return cmp.Or(err, fmt.Errorf("data directory %s is an agent's; run `appliance agent`, or choose another --data-dir", c.DataDir))
	}
	return nil
}

// CheckAgent refuses a server's data directory, and a machine that has nobody to join.
func CheckAgent(c config.Config) error {
	dir := datadir.Dir(c.DataDir)
	if isServer, err := datadir.Exists(pki.Store(dir.PKI()).Key(pki.ClusterCA)); isServer || err != nil {
		return cmp.Or(err, fmt.Errorf("data directory %s is a server's; run `appliance server`, or choose another --data-dir", dir))
	}
	last, err := join.LoadMembership(dir.Membership())
	if err == nil && last == (join.Membership{}) && (c.Join == "" || c.Token == "" && c.TokenFile == "") {
		return errors.New("this machine has joined no cluster, so it needs --join and --token; `appliance token create` on the server prints the command")
	}
	return err
}
