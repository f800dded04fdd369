package corefile

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"appliance/pkg/corefile/syntax"
	"appliance/pkg/node/payload"
	"appliance/pkg/textfile"
)

// checkTimeout leaves room for a slow machine that is busy booting.
const checkTimeout = 20 * time.Second

var builtinJudge = judge{check: func(ctx context.Context, text string) ([]byte, error) {
	return payload.Output(ctx, "coredns", []string{"check", strconv.Itoa(Port)}, strings.NewReader(text))
}}

// judge asks CoreDNS about a text, and remembers the last answer.
type judge struct {
	check func(ctx context.Context, text string) ([]byte, error)

	mu      sync.Mutex
	text    string
	mistake error
}

// verdict is a Mistake or nil. Without an answer it is nil, as refusing a good
// file is worse than missing a mistake.
func (j *judge) verdict(ctx context.Context, text string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if text != j.text {
		j.text, j.mistake = text, j.ask(ctx, text)
		if ctx.Err() != nil { // the caller left, so CoreDNS had no chance
			j.text = ""
		}
	}
	return j.mistake
}

func (j *judge) ask(ctx context.Context, text string) error {
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var answer syntax.Error
	output, err := j.check(limited, text)
	if err == nil {
		err = json.Unmarshal(output, &answer)
	}
	if err == nil && answer.Cause != "" {
		return textfile.Mistake(answer)
	}
	if err != nil && ctx.Err() == nil {
		logrus.WithError(err).Warn("CoreDNS could not check the Corefile, so only its syntax and port were checked")
	}
	return nil
}
