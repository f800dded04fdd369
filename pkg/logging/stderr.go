package logging

import (
	"bufio"
	"encoding/json"
	"os"
	"runtime"
	"strings"

	"github.com/sirupsen/logrus"
)

// divertEarlyWriters catches the loggers that took os.Stderr while the program
// initialized and can't be given another output, like that of the apiserver's
// etcd client. The file that they hold becomes a pipe into the stream.
// Descriptor 2 is left alone, so that a crash report still gets out.
func (s *sink) divertEarlyWriters() error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	held, genuine := os.Stderr, *os.Stderr
	*held, os.Stderr = *writer, &genuine
	if s.log.Out == held {
		s.log.SetOutput(os.Stderr)
	}
	go func() {
		defer runtime.KeepAlive(writer)
		for lines := bufio.NewReader(reader); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				return
			}
			s.writeStrayLine(strings.TrimSpace(line))
		}
	}()
	return nil
}

func (s *sink) writeStrayLine(line string) {
	var entry struct{ Level, Logger, Msg, Error string }
	if json.Unmarshal([]byte(line), &entry) != nil || entry.Msg == "" {
		s.write(logrus.WarnLevel, line, nil)
		return
	}
	level := logrus.WarnLevel
	if entry.Level == "info" || entry.Level == "debug" {
		level = logrus.DebugLevel
	}
	s.write(level, entry.Msg, logrus.Fields{"logger": entry.Logger, "err": entry.Error})
}
