// Package upstream runs Kubernetes' own end-to-end tests, unchanged, against a lab.
package upstream

import (
	"encoding/xml"
	"errors"
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"appliance/pkg/node/images/assemble"
	"appliance/tests/testhost"
)

var (
	focus = flag.String("focus", "", "regular expression of the tests to run")
	skip  = flag.String("skip", "", "regular expression of those among them to leave out")
)

const suite = "/var/lib/e2e.test"

// report is the part of the JUnit file that tells how each test ended.
type report struct {
	Cases []struct {
		Name    string `xml:"name,attr"`
		Status  string `xml:"status,attr"`
		Failure string `xml:"failure"`
		Skipped struct {
			Message string `xml:"message,attr"`
		} `xml:"skipped"`
	} `xml:"testsuite>testcase"`
}

func TestUpstream(t *testing.T) {
	machine := testhost.New(t)
	program, err := os.ReadFile(testhost.Tool("e2e.test"))
	testhost.Must(t, errors.Join(err, os.WriteFile(machine.Path(suite), program, 0o755)))
	machine.Write("/tmp/agnhost.tar", agnhost(t, machine.Run(suite, "--list-images")))
	machine.Run(machine.LabUp("schedulable: true", "--offline", "--agents=1", "--image=/tmp/agnhost.tar")...)

	client := machine.Neighbour("10.45.0.100")
	testhost.Must(t, os.WriteFile(client.Path(suite), program, 0o755))
	client.Write("/tmp/kubeconfig", machine.Node("server-1").Run("appliance", "kubeconfig"))
	args := []string{
		suite, "--kubeconfig=/tmp/kubeconfig", "--provider=skeleton", "--disable-log-dump", "--dump-logs-on-failure=false", "--ginkgo.focus=" + *focus,
		"--ginkgo.no-color", "--ginkgo.v", "--ginkgo.silence-skips", "--ginkgo.timeout=24h", "--ginkgo.junit-report=/tmp/junit.xml",
	}
	if *skip != "" {
		args = append(args, "--ginkgo.skip="+*skip)
	}
	if status := follow(t, client.Spawn(args...)); status != 0 {
		t.Errorf("the suite's exit status is %d", status)
	}
	var ended report
	testhost.Must(t, xml.Unmarshal(client.Read("/tmp/junit.xml"), &ended))
	counts, focused := map[string]int{}, regexp.MustCompile(*focus)
	for _, c := range ended.Cases {
		if name, isTest := strings.CutPrefix(c.Name, "[It] "); isTest && focused.MatchString(name) {
			counts[c.Status]++
			t.Run(name, func(t *testing.T) {
				if c.Status == "skipped" {
					t.Skip(c.Skipped.Message)
				} else if c.Status != "passed" {
					t.Error(c.Failure)
				}
			})
		}
	}
	if t.Log(counts); counts["passed"] == 0 {
		t.Error("no test has passed")
	}
}

// agnhost has the program alone, under the name of the latest image of it that the suite lists.
func agnhost(t *testing.T, listed string) string {
	program, err := os.ReadFile(testhost.Tool("agnhost"))
	testhost.Must(t, err)
	image := assemble.Image{InRoot: true, Program: "agnhost", Content: program}
	for name := range strings.FieldsSeq(listed) {
		if strings.Contains(name, "/e2e-test-images/agnhost:") {
			image.Tag = max(image.Tag, name)
		}
	}
	return testhost.Archive(t, image)
}

// follow shows each test's end as it comes, and gives the suite's exit status.
func follow(t *testing.T, run *testhost.Process) int {
	ends, shown := regexp.MustCompile(`(?m)^(• .*\[.*|  \[FAILED\].*)$`), 0
	for {
		select {
		case <-run.Exited():
			return run.Wait()
		case <-time.After(10 * time.Second):
			for _, line := range ends.FindAllString(run.Log(), -1)[shown:] {
				shown++
				t.Log(line)
			}
		}
	}
}
