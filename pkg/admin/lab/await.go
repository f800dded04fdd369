package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"appliance/pkg/admin/lab/nodeinit"
	"appliance/pkg/base/backoff"
	"appliance/pkg/kube/spread"
	"appliance/pkg/process/lifecycle"
	"appliance/pkg/process/status"
)

const (
	// Each poll starts a program, so frequent polls would slow the machine.
	pollInterval = 500 * time.Millisecond
	dnsTimeout   = 5 * time.Minute
	// dnsSpread is a component of every server that runs CoreDNS.
	dnsSpread = "dns-spread"
)

// awaitReady waits for a node's first boot. The node has its own deadlines, and its first exit ends the wait.
func (n Node) awaitReady(ctx context.Context, progress func(string)) (report status.Report, err error) {
	for last := ""; ; {
		began := time.Now()
		// The command fails until everything is ready.
		text, _ := n.output("appliance", "status", "-o", "json")
		if report = (status.Report{}); json.Unmarshal(text, &report) == nil && report.Ready {
			break
		}
		if now := starting(report); now != last && now != "" {
			progress(n.Name + ": waiting for " + now)
			last = now
		}
		if err := errors.Join(n.checkRunning(), n.firstExit()); err != nil {
			return report, fmt.Errorf("%w\nits log is %s", err, n.path("root", logFile))
		}
		if !backoff.Sleep(ctx, max(pollInterval, 2*time.Since(began))) {
			return report, context.Cause(ctx)
		}
	}
	if skipped := report.Component("images").Detail; skipped != "" {
		return report, fmt.Errorf("%s %s", n.Name, skipped)
	}
	return report, nil
}

// awaitDNS waits until CoreDNS is ready and its pods have stopped moving between nodes.
func (n Node) awaitDNS(ctx context.Context, progress func(string)) error {
	progress("waiting for the cluster's DNS")
	ctx, cancel := context.WithTimeout(ctx, dnsTimeout)
	defer cancel()
	for settled := false; ; {
		if _, err := n.output("appliance", "kubectl", "--namespace=kube-system", "rollout", "status", "deployment/coredns", "--timeout="+dnsTimeout.String()); err != nil {
			return fmt.Errorf("waiting for CoreDNS: %w", err)
		}
		// The last pod that moved is now ready too.
		if settled {
			return nil
		}
		report, err := n.awaitReady(ctx, progress)
		if err != nil {
			return err
		}
		note := report.Component(dnsSpread).Detail
		if settled = !strings.HasPrefix(note, spread.Moving); settled {
			continue
		}
		if !backoff.Sleep(ctx, pollInterval) {
			return fmt.Errorf("waiting for CoreDNS, which is %s: %w", note, context.Cause(ctx))
		}
	}
}

func starting(report status.Report) string {
	var names []string
	for _, c := range report.Components {
		if c.State == lifecycle.Starting {
			names = append(names, c.Name)
		}
	}
	return strings.Join(names, ", ")
}

// firstExit returns an error with the logged cause once the node's appliance process has exited.
func (n Node) firstExit() error {
	log, err := n.openLog(os.O_RDONLY)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(log)
	if err := errors.Join(err, log.Close()); err != nil {
		return err
	}
	before, _, ended := strings.Cut(string(text), nodeinit.Ended)
	if !ended {
		return nil
	}
	lines := strings.Split(strings.TrimSpace(before), "\n")
	cause := lines[len(lines)-1:]
	if first := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "appliance: ") }); first >= 0 {
		cause = lines[first:]
	}
	said := strings.ReplaceAll(strings.Join(cause, "\n"), "appliance: ", "")
	// inotify also returns EMFILE when root has no instances left.
	if strings.Contains(said, syscall.EMFILE.Error()) {
		said += "\nall nodes and their pods share this machine's limit for inotify; raise it with `sysctl fs.inotify.max_user_instances=8192`"
	}
	return fmt.Errorf("%s failed to start:\n%s", n.Name, said)
}
