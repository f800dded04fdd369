package cluster

import (
	"context"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

const repairManager = "appliance-repair"

// replaceLists undoes an edit that an apply can't. A Service's port with a new number
// counts as someone else's port, and ours can't be put back beside it under the same
// name. A merge patch replaces each list whole.
func (a *applier) replaceLists(ctx context.Context, object *unstructured.Unstructured) error {
	// Other controllers' claims on the object are lists too.
	object = object.DeepCopy()
	object.SetFinalizers(nil)
	object.SetOwnerReferences(nil)
	patch, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	live, err := a.api.Patch(ctx, a.Key.Name, types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: repairManager, FieldValidation: metav1.FieldValidationStrict})
	if err := a.wrote(live, err); err != nil {
		return err
	}
	// What the patch owned would stay when the manifest drops it.
	i := slices.IndexFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == repairManager })
	if i < 0 {
		return nil
	}
	patch = fmt.Appendf(nil, `[{"op":"test","path":"/metadata/managedFields/%d/manager","value":%q},{"op":"remove","path":"/metadata/managedFields/%[1]d"}]`, i, repairManager)
	return a.wrote(a.api.Patch(ctx, a.Key.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: repairManager}))
}

func clusterIP(service *unstructured.Unstructured) string {
	address, _, _ := unstructured.NestedString(service.Object, "spec", "clusterIP")
	return address
}

func hasOtherAddress(live, want *unstructured.Unstructured) bool {
	return clusterIP(want) != "" && clusterIP(live) != "" && clusterIP(live) != clusterIP(want)
}

// moveService makes a Service anew, since the API lets none change its address. It
// keeps the old one if the new address is taken.
func (a *applier) moveService(ctx context.Context, live, want *unstructured.Unstructured) error {
	address := clusterIP(want)
	taken, err := a.client.objects.Resource(networkingv1.SchemeGroupVersion.WithResource("ipaddresses")).Get(ctx, address, metav1.GetOptions{})
	if err == nil {
		holder, _, _ := unstructured.NestedStringMap(taken.Object, "spec", "parentRef")
		return fmt.Errorf("%s belongs to the Service %s/%s; delete that Service, or choose another cluster-dns", address, holder["namespace"], holder["name"])
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	if err := a.api.Delete(ctx, a.Key.Name, *metav1.NewPreconditionDeleteOptions(string(live.GetUID()))); err != nil {
		return err
	}
	return a.create(ctx)
}
