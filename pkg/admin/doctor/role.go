package doctor

import (
	"time"

	"appliance/pkg/base/datadir"
	"appliance/pkg/process/status"
)

// Role is what the machine is examined for.
type Role string

// The roles.
const (
	Server Role = "server"
	Agent  Role = "agent"
)

// roleState is what the data directory and the running process show. It takes precedence over the configuration,
// because the process may have flags that this command wasn't given.
type roleState struct {
	role      Role
	hasNoNode bool
	lastStart time.Time
	// pid is the ID of the running process, or zero.
	pid int
	// mayRun says why it isn't known whether a process runs.
	mayRun error
	// rangesAssumed is true for an agent that has not yet received its server's ranges.
	rangesAssumed bool
}

func findRoleState(opts Options, report status.Report, queryErr error) roleState {
	s := roleState{role: Server, hasNoNode: opts.DisableAgent}
	last, err := status.LastRun(opts.Dir)
	s.lastStart = last.Started
	if err != nil || last.Ended.IsZero() {
		s.mayRun = queryErr
	}
	hasJoined, _ := datadir.Exists(opts.Dir.Membership())
	hasData, _ := opts.Dir.HasEtcdData()
	switch {
	case report.Running:
		s.role, s.pid = Role(report.Run.Role), report.Run.PID
		s.hasNoNode = report.Component("kubelet").Name == ""
	case hasJoined, !hasData && opts.Join != "":
		s.role = Agent
	}
	return s
}

func (s roleState) isNode() bool { return s.role == Agent || !s.hasNoNode }

// overlayLevel returns the severity of a problem that affects only multi-node clusters. A server may stay alone.
func (s roleState) overlayLevel() Level {
	if s.role == Agent {
		return Failed
	}
	return Warning
}

func (f facts) hasEtcd() bool {
	return f.role == Server && len(f.Datastore.Endpoints) == 0 && !f.exists(f.Dir.EtcdExternal())
}

// hasBeenNode reports whether we have run a node here, in which case the usual Kubernetes files and links are ours.
func (f facts) hasBeenNode() bool { return f.exists(ownCNIFile) || f.exists(f.Dir.Containerd()) }
