package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"appliance/pkg/reconcile"
)

const (
	finalizer = "appliance/helm-release"
	// k3sFinalizer comes along with an object that was exported from k3s.
	k3sFinalizer = "wrangler.cattle.io/on-helm-chart-remove"

	defaultTimeout = 5 * time.Minute
	longestTimeout = time.Hour
	longestMessage = 2000
)

var errAborted = errors.New("failurePolicy is abort, so it waits for a change")

// job brings one release to what its HelmChart asks.
type job struct {
	api
	order
	timeout time.Duration
	// access and own are the chart's identity, with which all but its status is read and written.
	access *rest.Config
	own    kubernetes.Interface
}

func (j *job) run(ctx context.Context) error {
	err := j.work(ctx)
	if ctx.Err() != nil || err == nil && j.DeletionTimestamp != nil {
		return err
	}
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Deployed", ObservedGeneration: j.Generation}
	failed := ready
	failed.Type, failed.Status = "Failed", metav1.ConditionFalse
	if err != nil {
		// It may quote values, so it goes to those who can read the object, and not to the log.
		message := strings.Join(strings.Fields(err.Error()), " ")
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, "Failed", strings.ToValidUTF8(message[:min(len(message), longestMessage)], "")
		failed.Status, failed.Reason, failed.Message = metav1.ConditionTrue, ready.Reason, ready.Message
	}
	meta.SetStatusCondition(&j.Status.Conditions, ready)
	meta.SetStatusCondition(&j.Status.Conditions, failed)
	return errors.Join(err, j.saveStatus(ctx))
}

func (j *job) work(ctx context.Context) (err error) {
	// A chart is input, and must not end the control plane.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the chart has crashed Helm: %v", cause)
		}
	}()
	j.timeout, err = time.ParseDuration(cmp.Or(j.Spec.Timeout, defaultTimeout.String()))
	if j.DeletionTimestamp != nil {
		j.timeout = cmp.Or(min(max(j.timeout, 0), longestTimeout), defaultTimeout)
		return j.remove(ctx)
	}
	if err != nil || j.timeout <= 0 || j.timeout > longestTimeout {
		return fmt.Errorf("timeout: %.40q is not a duration of up to %s; write one like 10m", j.Spec.Timeout, longestTimeout)
	}
	if j.Status.Namespace != "" && j.Status.Namespace != j.target() {
		return fmt.Errorf("the release is in %s, and Helm can't move one; set targetNamespace back, or delete the HelmChart and make it anew", j.Status.Namespace)
	}
	if err := j.signIn(ctx); err != nil {
		return err
	}
	return j.deploy(ctx)
}

// claim comes before the first write of a release, so that its deletion is never missed.
func (j *job) claim(ctx context.Context) error {
	if err := j.hold(ctx, &j.ObjectMeta, true); err != nil {
		return err
	}
	j.Status.Namespace = j.target()
	return j.saveStatus(ctx)
}

func (j *job) remove(ctx context.Context) error {
	if j.Status.Namespace != "" {
		err := j.signIn(ctx)
		if err == nil {
			err = j.uninstall(ctx)
		}
		// A namespace that is being deleted takes the account and its rights along.
		if err != nil {
			namespace, unread := j.typed.CoreV1().Namespaces().Get(ctx, j.Namespace, metav1.GetOptions{})
			if unread != nil || namespace.DeletionTimestamp == nil {
				return fmt.Errorf("uninstalling: %w; to leave the release as it is, remove the finalizer %s", err, finalizer)
			}
		}
		j.log.Infof("done with the release of %s/%s", j.Namespace, j.Name)
	}
	return j.hold(ctx, &j.ObjectMeta, false)
}

func (j *job) signIn(ctx context.Context) (err error) {
	j.access = rest.CopyConfig(j.Client)
	switch account := j.Spec.ServiceAccountName; {
	case account != "":
		if _, err := j.typed.CoreV1().ServiceAccounts(j.Namespace).Get(ctx, account, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return fmt.Errorf("there is no ServiceAccount %s in %s; make it, with the rights that the chart needs", account, j.Namespace)
		} else if err != nil {
			return err
		}
		j.access.Impersonate.UserName = serviceaccount.MakeUsername(j.Namespace, account)
	case !j.isTrusted():
		return errors.New("outside kube-system, a chart installs as an account of its own namespace; name one in serviceAccountName")
	}
	j.own, err = kubernetes.NewForConfig(j.access)
	return err
}

// edit changes the latest version of a HelmChart, unless another has taken its name.
func (a api) edit(ctx context.Context, chart metav1.Object, change func(*unstructured.Unstructured) error, subresource ...string) error {
	charts := a.untyped.Resource(resource("helmcharts")).Namespace(chart.GetNamespace())
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := charts.Get(ctx, chart.GetName(), metav1.GetOptions{})
		if err == nil && live.GetUID() != chart.GetUID() {
			err = apierrors.NewNotFound(resource("helmcharts").GroupResource(), chart.GetName())
		}
		if err == nil {
			err = change(live)
		}
		if err == nil {
			_, err = charts.Update(ctx, live, metav1.UpdateOptions{}, subresource...)
		}
		return err
	})
}

// hold adds our finalizer, or removes it.
func (a api) hold(ctx context.Context, chart metav1.Object, held bool) error {
	err := a.edit(ctx, chart, func(live *unstructured.Unstructured) error {
		all := slices.DeleteFunc(live.GetFinalizers(), func(name string) bool { return name == finalizer || name == k3sFinalizer })
		if held {
			all = append(all, finalizer)
		}
		live.SetFinalizers(all)
		return nil
	})
	if held {
		return err
	}
	return reconcile.Gone(err)
}

func (j *job) saveStatus(ctx context.Context) error {
	return j.edit(ctx, &j.ObjectMeta, func(live *unstructured.Unstructured) (err error) {
		live.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&j.Status)
		return err
	}, "status")
}
