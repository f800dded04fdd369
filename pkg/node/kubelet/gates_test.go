package kubelet

import (
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"k8s.io/apiserver/pkg/util/feature"
)

func TestAnAgentTakesTheGatesThatItKnows(t *testing.T) {
	var said strings.Builder
	log := logrus.New()
	log.SetOutput(&said)
	gates := feature.DefaultMutableFeatureGate.DeepCopy()
	err := setGates(gates, []string{"FromTheFuture=true", "GracefulNodeShutdownBasedOnPodPriority=false"}, logrus.NewEntry(log))
	if err != nil || gates.Enabled("GracefulNodeShutdownBasedOnPodPriority") || !strings.Contains(said.String(), "FromTheFuture") {
		t.Errorf("got %v, and the log %q", err, &said)
	}
}
