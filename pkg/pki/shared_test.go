package pki

import (
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
)

func TestAnotherServerTakesOnEachState(t *testing.T) {
	from, to := Store(t.TempDir()), Store(t.TempDir())
	start := func() error {
		_, err := from.Ensure(nil, false, time.Now())
		return err
	}
	for i, change := range []func() error{
		start, from.RotateServiceAccountKey, from.StageEncryptionKey, from.PromoteEncryptionKey, from.DropOldEncryptionKeys, from.DropFormerServiceAccountKeys,
		func() error {
			return errors.Join(from.PrepareRotation("", nil, time.Now()), from.SetRotation(Rotation{Step: StepReissue}), start())
		},
		func() error { return from.SetRotation(Rotation{}) },
	} {
		err := errors.Join(from.NextGeneration("a"), change())
		want, unread := from.Share()
		err = errors.Join(err, unread, to.Receive(want), to.TakeReceived(), to.TakeReceived(), to.CheckRoots())
		if got, unread := to.Share(); errors.Join(err, unread) != nil || !reflect.DeepEqual(got, want) || got.Generation.Number != int64(i+1) {
			t.Fatalf("step %d: %v, %v", i, err, unread)
		}
	}
}

func TestAStagedKeyEncryptsOnlyOncePromoted(t *testing.T) {
	s := Store(t.TempDir())
	keys := func(err error) (names []string) {
		t.Helper()
		if err = errors.Join(err, s.changeEncryptionKeys(func(keys []apiserverv1.Key) []apiserverv1.Key {
			for _, key := range keys {
				names = append(names, key.Name)
			}
			return keys
		})); err != nil {
			t.Fatal(err)
		}
		return names
	}
	staged := keys(errors.Join(s.createEncryptionConfig(), s.StageEncryptionKey()))
	if len(staged) != 2 || staged[0] != "key1" {
		t.Fatal(staged)
	}
	for range 2 {
		if promoted := keys(s.PromoteEncryptionKey()); !slices.Equal(promoted, []string{staged[1], "key1"}) {
			t.Error(promoted)
		}
	}
}
