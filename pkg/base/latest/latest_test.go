package latest

import "testing"

func TestSetWakesEveryEarlierReaderAndNoLaterOne(t *testing.T) {
	var v Value[int]
	v.Set(1)
	_, first := v.Get()
	_, second := v.Get()
	v.Set(2)
	v.Set(3)
	<-first
	<-second
	got, next := v.Get()
	select {
	case <-next:
		t.Error("a change is signalled where there was none")
	default:
	}
	if got != 3 {
		t.Errorf("got %d", got)
	}
}
