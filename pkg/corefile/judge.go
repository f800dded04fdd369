package corefile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"appliance/pkg/corefile/syntax"
	"appliance/pkg/node/payload"
	"appliance/pkg/textfile"
)

// checkTimeout leaves room for a slow machine that is busy booting.
const checkTimeout = 20 * time.Second

// ErrUnchecked says that CoreDNS gave no answer about a text, which may be good or bad.
var ErrUnchecked = errors.New("CoreDNS could not check it")

var builtinJudge = judge{check: runCheck}

func runCheck(ctx context.Context, text string) ([]byte, error) {
	return payload.Output(ctx, "coredns", []string{"check", strconv.Itoa(AltPort)}, strings.NewReader(text))
}

// NewCheck gives a function that has the built-in CoreDNS judge a text. It fails with a Mistake or ErrUnchecked.
func NewCheck() func(ctx context.Context, text string) error {
	return (&judge{check: runCheck}).verdict
}

// judge asks CoreDNS about a text, and remembers the last answer.
type judge struct {
	check func(ctx context.Context, text string) ([]byte, error)

	mu      sync.Mutex
	text    string
	mistake error
}

// verdict is nil, a Mistake or ErrUnchecked.
func (j *judge) verdict(ctx context.Context, text string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if text == j.text {
		return j.mistake
	}
	err := j.ask(ctx, text)
	if !errors.Is(err, ErrUnchecked) {
		j.text, j.mistake = text, err
	}
	return err
}

func (j *judge) ask(ctx context.Context, text string) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var answer syntax.Error
	output, err := j.check(ctx, text)
	if err == nil {
		err = json.Unmarshal(output, &answer)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrUnchecked, err)
	case answer.Cause != "":
		return textfile.Mistake(answer)
	}
	return nil
}
