package helm

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"helm.sh/helm/v4/pkg/action"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
)

const (
	// digestLabel is on each revision. It is a digest of values, so it lies with them and not in the status.
	digestLabel = "appliance/digest"
	maxHistory  = 10
)

func (j *job) helm(ctx context.Context, namespace string) (*action.Configuration, error) {
	// Helm's messages quote manifests and values.
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	clients, err := newClients(ctx, j.access, namespace)
	if err == nil {
		err = config.Init(clients, namespace, "secret")
	}
	return config, err
}

// latest gives nil if there is no release.
func (j *job) latest(config *action.Configuration) (*release.Release, error) {
	found, err := config.Releases.Last(j.Name)
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, nil
	}
	last, _ := found.(*release.Release)
	return last, err
}

func (j *job) deploy(ctx context.Context) error {
	values, followed, err := j.values(ctx)
	if err != nil {
		return err
	}
	// A chart on the server is known by its content, and any other by its name.
	var loaded *chart.Chart
	if j.localPath(j.Dir) != "" {
		if loaded, err = j.load(ctx); err != nil {
			return err
		}
	}
	digest, err := digestOf(j.Spec.source, followed, loaded)
	if err != nil {
		return err
	}
	config, err := j.helm(ctx, j.target())
	if err != nil {
		return err
	}
	last, err := j.latest(config)
	if err != nil {
		return err
	}
	if last != nil && last.Labels[digestLabel] == digest {
		j.note(last)
		if last.Info.Status == common.StatusDeployed {
			return j.claim(ctx)
		}
		if last.Info.Status == common.StatusFailed && j.aborts() {
			return fmt.Errorf("%s; %w", last.Info.Description, errAborted)
		}
	}
	if loaded == nil {
		if loaded, err = j.load(ctx); err != nil {
			return err
		}
	}
	if err := j.claim(ctx); err != nil {
		return err
	}
	err = j.write(ctx, config, last, loaded, values, digest)
	if last, _ = j.latest(config); last != nil { // the status is only less exact without it
		j.note(last)
	}
	if err == nil {
		j.log.Infof("deployed revision %d of %s/%s", j.Status.Revision, j.Namespace, j.Name)
	}
	return err
}

func (j *job) note(r *release.Release) {
	j.Status.Revision, j.Status.Chart = r.Version, r.Chart.Name()+"-"+r.Chart.Metadata.Version
}

// write never uninstalls in order to try again, as that would delete claims and their data.
func (j *job) write(ctx context.Context, config *action.Configuration, last *release.Release, c *chart.Chart, values tree, digest string) error {
	labels, waits := map[string]string{digestLabel: digest}, []kube.WaitOption{kube.WithWaitContext(ctx)}
	if last == nil || last.Info.Status == common.StatusUninstalled {
		install := action.NewInstall(config)
		install.ReleaseName, install.Namespace, install.CreateNamespace, install.Replace = j.Name, j.target(), j.Spec.CreateNamespace, true
		install.Timeout, install.WaitStrategy, install.WaitOptions = j.timeout, kube.HookOnlyStrategy, waits
		install.Labels, install.TakeOwnership, install.ForceConflicts = labels, j.Spec.TakeOwnership, true
		_, err := install.RunWithContext(ctx, c, values)
		return err
	}
	// Helm would refuse for ever to go on from a run that lost its power.
	if last.Info.Status.IsPending() || last.Info.Status == common.StatusUninstalling {
		last.SetStatus(common.StatusFailed, "it was cut short")
		if err := config.Releases.Update(last); err != nil {
			return err
		}
	}
	upgrade := action.NewUpgrade(config)
	upgrade.Namespace, upgrade.ResetValues, upgrade.MaxHistory = j.target(), true, maxHistory
	upgrade.Timeout, upgrade.WaitStrategy, upgrade.WaitOptions = j.timeout, kube.HookOnlyStrategy, waits
	// A release from Helm 3 goes on as it was applied, where there are no conflicts to force.
	upgrade.Labels, upgrade.TakeOwnership, upgrade.ForceConflicts = labels, j.Spec.TakeOwnership, last.ApplyMethod == string(release.ApplyMethodServerSideApply)
	_, err := upgrade.RunWithContext(ctx, j.Name, c, values)
	return err
}

func (j *job) uninstall(ctx context.Context) error {
	config, err := j.helm(ctx, j.Status.Namespace)
	if err != nil {
		return err
	}
	// Helm would take a refusal to list the revisions for there being none.
	if last, err := j.latest(config); last == nil {
		return err
	}
	uninstall := action.NewUninstall(config)
	uninstall.Timeout, uninstall.WaitStrategy, uninstall.WaitOptions = j.timeout, kube.HookOnlyStrategy, []kube.WaitOption{kube.WithWaitContext(ctx)}
	uninstall.DeletionPropagation = "background"
	_, err = uninstall.Run(j.Name)
	return err
}

// digestOf changes with all that calls for a new revision. local may be nil.
func digestOf(from source, values tree, local *chart.Chart) (string, error) {
	hash := sha256.New()
	if local != nil {
		for _, file := range local.Raw {
			_, _ = fmt.Fprintf(hash, "%q %x\n", file.Name, sha256.Sum256(file.Data)) // a hash takes every write
		}
	}
	encoder := json.NewEncoder(hash)
	err := errors.Join(encoder.Encode([]string{from.Chart, from.ChartContent, from.Repo, from.Version}), encoder.Encode(values))
	return fmt.Sprintf("%.20x", hash.Sum(nil)), err
}
