package addon

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

// remindAfter is within the hour for which the API keeps an Event.
const remindAfter = 30 * time.Minute

// announcer tells of each problem once, in the log and as an Event.
type announcer struct {
	log    *logrus.Entry
	events record.EventRecorder
	// told is by place, as a cause may differ from try to try.
	told map[Problem]announcement
}

type announcement struct {
	cause string
	at    time.Time
}

// newAnnouncer sends Events until ctx ends.
func newAnnouncer(ctx context.Context, log *logrus.Entry, client coreclient.EventsGetter) *announcer {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: client.Events("")})
	return &announcer{log: log, events: broadcaster.NewRecorder(nil, corev1.EventSource{Component: "addon-manager"})}
}

func (a *announcer) announce(report Report, now time.Time) {
	told := map[Problem]announcement{}
	for _, s := range report {
		for _, problem := range s.Problems[:min(len(s.Problems), shown)] {
			place := Problem{File: problem.File, Line: problem.Line, Object: problem.Object}
			if _, twice := told[place]; twice || problem.fresh {
				continue
			}
			last := a.told[place]
			if last.cause != problem.Cause || now.Sub(last.at) >= remindAfter {
				last = announcement{problem.Cause, now}
				a.log.Warn(problem)
				// The object may not exist, nor its namespace.
				addon := &corev1.ObjectReference{Kind: "Addon", Namespace: metav1.NamespaceSystem, Name: slug(s.Name)}
				a.events.Event(addon, corev1.EventTypeWarning, "AddonFailed", problem.String())
			}
			told[place] = last
		}
	}
	a.told = told
}
